#!/usr/bin/env bash
# Builds the images of the hub, the runner and the console as OCI archives. docs/operators/install.md lists the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

repository=${IMAGE_REPOSITORY:-localhost/servicehub}
tag=${IMAGE_TAG:-$(sed -n 's/^appVersion: //p' artifacts/chart/Chart.yaml)}
arch=${IMAGE_ARCH:-$(go env GOARCH)}
output=${IMAGE_DIR:-bin/images}

# The runner verifies the object store's certificate, and the console the issuer's, so the images need root certificates.
roots=${CA_BUNDLE:-}
for file in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem; do
	if [[ -z $roots && -s $file ]]; then roots=$file; fi
done
if [[ ! -s $roots ]]; then
	echo "Set CA_BUNDLE to a PEM file of the authorities that the images should trust." >&2
	exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$output" "$work/base/etc/ssl/certs"
cat "$roots" >"$work/base/etc/ssl/certs/ca-certificates.crt"
cp LICENSE "$work/base/"

programs=${IMAGE_PROGRAMS:-}
if [[ -z $programs ]]; then
	programs=$work/bin
	echo "Building for linux/$arch. The first build takes several minutes."
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags '-s -w' -o "$programs/" ./cmd/apiserver ./cmd/runner ./cmd/console
fi
for program in apiserver runner console; do
	mkdir "$work/$program"
	cp "$programs/$program" "$work/$program/"
	go run ./hack/packimage --name "$repository/$program:$tag" --arch "$arch" --entrypoint "/$program" \
		--output "$output/$program.tar" "$work/base" "$work/$program"
	echo "$output/$program.tar is $repository/$program:$tag"
done
