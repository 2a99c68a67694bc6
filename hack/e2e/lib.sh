# Shared by the scripts in this folder.
# shellcheck shell=bash disable=SC2034
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)

# The kubelet is pinned because its support for cgroup v1 is being removed.
kubernetes_version=1.34.3
cnpg_version=1.30.2
# The release that an operator upgrade starts from.
earlier_cnpg=1.30.1
plugin_version=0.15.0
sveltos_version=1.14.0
# Upstream's PostgreSQL images are built on this Debian release too.
debian=trixie
postgres_major=17
# The release that a minor upgrade starts from. It comes from conda-forge, since Debian keeps only the newest.
earlier_postgres=17.10
# The release that a major upgrade from that one leads to. Debian's is too new to start from: pg_upgrade
# needs a release of the next major that is at least as recent, and conda-forge has none.
later_postgres=18.6

cache=${XDG_CACHE_HOME:-$HOME/.cache}/servicehub/e2e
tools=$cache/tools-$kubernetes_version
etcd=$cache/etcd-$(awk '$1 == "go.etcd.io/etcd/server/v3" { print $2 }' "$root/go.mod")
# The last release of servicehub, which the scenario "upgrade" starts from.
released_commit=2a0c9a1
released=$cache/servicehub-$released_commit
plugin=$cache/barman-plugin-$plugin_version
sveltos=$cache/sveltos-$sveltos_version
postgres=$cache/postgresql-$postgres_major-$debian-pgvector
earlier=$cache/postgresql-$earlier_postgres-pgvector
later=$cache/postgresql-$later_postgres-pgvector
images=$cache/images

# The state of the running cluster. "cluster.sh down" deletes this folder.
state=$cache/cluster
node_ip=10.244.0.1
workers=(1 2 3)
hierarchies=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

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

# A new cpuset has no CPUs until it is given its parent's.
make_cgroup() {
	mkdir -p "$1"
	if [[ -e $1/cpuset.cpus ]]; then
		cat "$1/../cpuset.cpus" >"$1/cpuset.cpus"
		cat "$1/../cpuset.mems" >"$1/cpuset.mems"
	fi
}
