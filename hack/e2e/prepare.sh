#!/usr/bin/env bash
# Installs and builds what the cluster needs, once. Results stay in the user's
# cache folder; a step is done when its folder or file is there.
#
# Usage: prepare.sh [STEP]...
. "$(dirname "$0")/lib.sh"

step_packages() {
	local wanted=(containerd runc containernetworking-plugins iptables iproute2 mmdebstrap busybox-static openssl curl)
	local missing=() package
	for package in "${wanted[@]}"; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	apt-get update -qq
	# Installing the packages would start containerd on the host. A mount namespace
	# that hides the init system prevents that.
	DEBIAN_FRONTEND=noninteractive unshare --mount sh -ec '
		if [ -d /run/systemd/system ]; then mount -t tmpfs none /run/systemd; fi
		exec apt-get install -y -qq --no-install-recommends "$@"' sh "${missing[@]}" >/dev/null
}

# Usage: from_conda FOLDER PACKAGE...
from_conda() {
	local conda
	conda=$(command -v micromamba mamba conda | head -n 1) || true
	[[ $conda ]] || die "micromamba, mamba or conda is needed, to install ${*:2}"
	say "installing ${*:2}"
	rm -rf "$1"
	"$conda" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

step_programs() {
	local packages=("kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" kubernetes-helm coredns minio-server)
	[[ $(cat "$tools/complete" 2>/dev/null) == "${packages[*]}" ]] && return
	from_conda "$tools" "${packages[@]}"
	echo "${packages[*]}" >"$tools/complete"
}

# Usage: in_scratch_module FOLDER. Enters an empty Go module there.
in_scratch_module() {
	rm -rf "$1"
	mkdir -p "$1"
	cd "$1"
	export GOFLAGS= GOWORK=off
	go mod init scratch 2>/dev/null
}

quietly() { "$@" 2>go.log || { cat go.log >&2 && exit 1; }; }

source_of() { go list -m -f '{{.Dir}}' "$1"; }

# Usage: build_manager PACKAGE. Inlining and debug data cost much build time and give a test nothing.
build_manager() {
	CGO_ENABLED=0 go build -gcflags 'all=-l -dwarf=false' -ldflags '-s -w' -o manager.partial "$1"
	mv manager.partial manager
}

cnpg_module=github.com/cloudnative-pg/cloudnative-pg

build_operator() (
	[[ -e $cache/cnpg-$1/manager ]] && return
	say "building CloudNativePG $1 (about five CPU-minutes)"
	in_scratch_module "$cache/cnpg-$1"
	quietly go get -tool "$cnpg_module/cmd/manager@v$1"
	install -m 644 -D -t releases "$(source_of $cnpg_module)"/releases/cnpg-*.yaml
	build_manager $cnpg_module/cmd/manager
)

step_operator() { build_operator $cnpg_version; }

step_earlier_operator() { build_operator $earlier_cnpg; }

step_released() {
	[[ -e $released/programs/runner ]] && return
	say "building servicehub at $released_commit"
	mkdir -p "$released"
	git -C "$root" archive $released_commit | tar -x -C "$released"
	CGO_ENABLED=0 go build -C "$released" -trimpath -ldflags '-s -w' -o programs/ ./cmd/apiserver ./cmd/runner
}

# The plugin is built with the operator's libraries, so that most of them are compiled already.
step_plugin() (
	[[ -e $plugin/manager ]] && return
	say "building the Barman Cloud plugin $plugin_version"
	local module=github.com/cloudnative-pg/plugin-barman-cloud
	in_scratch_module "$plugin"
	quietly go get -tool "$cnpg_module/cmd/manager@v$cnpg_version" "$module/cmd/manager@v$plugin_version"
	install -m 644 "$(source_of $module)/manifest.yaml" release.yaml
	build_manager $module/cmd/manager
)

step_sveltos() (
	[[ -e $sveltos/manager ]] && return
	say "building Sveltos $sveltos_version (about eight CPU-minutes)"
	local module=github.com/projectsveltos/addon-controller blake3=github.com/opencontainers/go-digest/blake3
	in_scratch_module "$sveltos"
	# That module compiles only with the replace line of Sveltos's own go.mod, which a scratch module does not
	# inherit. Only the fetcher of Flux artifacts uses it, so an empty package takes its place.
	mkdir blake3
	echo "module $blake3" >blake3/go.mod
	echo "package blake3" >blake3/empty.go
	go mod edit -replace "$blake3=./blake3"
	quietly go get -tool "$module/cmd@v$sveltos_version"
	install -m 644 "$(source_of $module)/manifest/manifest.yaml" release.yaml
	install -m 644 -D -t crds "$(source_of github.com/projectsveltos/libsveltos)"/config/crd/bases/*_{sveltosclusters,sets,clustersets,debuggingconfigurations}.yaml
	build_manager $module/cmd
)

# Builds the etcd release that the hub embeds and the chart names. Debian's is too old for the chart's probes.
step_etcd() {
	[[ -e $etcd ]] && return
	say "building ${etcd##*/}"
	go build -C "$root" -ldflags '-s -w' -o "$etcd" go.etcd.io/etcd/server/v3
}

step_postgresql() {
	[[ -e $postgres/rootfs.tar ]] && return
	say "building the PostgreSQL $postgres_major image (about three minutes)"
	mkdir -p "$postgres"
	# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1.
	unshare --mount mmdebstrap --quiet --mode=root --variant=essential --format=tar \
		--include="postgresql-$postgres_major,postgresql-$postgres_major-pgvector,barman-cli-cloud,ca-certificates" \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--essential-hook='mkdir -p "$1/etc/postgresql-common"; echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.conf"' \
		--customize-hook='chroot "$1" sh -ec "groupmod -o -g 26 postgres; usermod -o -u 26 -g 26 postgres"' \
		"$debian" "$postgres/rootfs.partial"
	mv "$postgres/rootfs.partial" "$postgres/rootfs.tar"
}

step_earlier_postgresql() {
	[[ -e $earlier/complete ]] && return
	from_conda "$earlier/layer/opt/pg" --relocate-prefix /opt/pg "postgresql=$earlier_postgres" pgvector
	touch "$earlier/complete"
}

step_later_postgresql() {
	[[ -e $later/complete ]] && return
	from_conda "$later/layer/opt/later-pg" --relocate-prefix /opt/later-pg "postgresql=$later_postgres" pgvector
	touch "$later/complete"
}

(($#)) || set -- packages programs etcd operator earlier_operator plugin sveltos postgresql earlier_postgresql later_postgresql released
mkdir -p "$cache"
for step; do
	"step_$step"
done
