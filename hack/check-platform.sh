#!/bin/sh
# Fails at once, before minutes of compiling, where the sandbox could not get
# its Kubernetes servers: the official downloads are for Linux only.
set -eu

[ "$(uname -s)" = Linux ] && exit 0

assets=${KUBEBUILDER_ASSETS:-/nonexistent}
[ -x "$assets/kube-apiserver" ] && [ -x "$assets/kube-controller-manager" ] && exit 0

for tool in micromamba mamba conda; do
	command -v "$tool" >/dev/null && exit 0
done

echo "Kubernetes publishes no servers for $(uname -s). Install micromamba, mamba or conda," >&2
echo "or set KUBEBUILDER_ASSETS to a folder with kube-apiserver and kube-controller-manager." >&2
exit 1
