# Shared by the scripts in this folder.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)

# The kubelet is pinned because its support for cgroup v1 is being removed.
# The operator is pinned because its built-in Barman support is being removed.
kubernetes_version=1.34.3
cnpg_version=1.30.2
# The versions in Debian 12.
postgres_major=15
python_version=3.11

cache=${XDG_CACHE_HOME:-$HOME/.cache}/servicehub/e2e
tools=$cache/tools-$kubernetes_version
etcd=$cache/etcd-$(awk '$1 == "go.etcd.io/etcd/server/v3" { print $2 }' "$root/go.mod")
cnpg=$cache/cnpg-$cnpg_version
postgres=$cache/postgresql-$postgres_major
boto3=$cache/boto3-python$python_version

# The state of the running node. "node.sh down" deletes this folder.
state=$cache/node
node_ip=10.244.0.1

say() { printf '%s %s\n' "$(date +%T)" "$*"; }
die() {
	echo "e2e: $*" >&2
	exit 1
}

# Usage: retry SECONDS COMMAND... Prints only the last failure.
retry() {
	local deadline=$((SECONDS + $1)) output
	until output=$("${@:2}" 2>&1); do
		((SECONDS < deadline)) || die "gave up on '${*:2}': $output"
		sleep 0.5
	done
}
