#!/usr/bin/env bash
# Installs and builds what the node needs, once. Results stay in the user's
# cache folder; a step is done when its folder or file is there.
#
# Usage: prepare.sh [packages|programs|boto3|etcd|operator|postgresql]...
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
	[[ -e $tools/complete ]] && return
	from_conda "$tools" "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" kubernetes-helm coredns seaweedfs
	touch "$tools/complete"
}

# Upstream's images have a boto3 that sends checksums by default. Debian's boto3 is too old to do so.
step_boto3() {
	[[ -e $boto3 ]] && return
	local environment=$boto3.partial
	local packages=$environment/layer/usr/local/lib/python$python_version/dist-packages
	from_conda "$environment" "python=$python_version" 'boto3>=1.36'
	mkdir -p "$packages"
	cp -r "$environment/lib/python$python_version/site-packages"/{boto3,botocore,s3transfer} "$packages"
	# An image keeps no file times, so without hash-based bytecode each call of Barman would compile these again.
	"$environment/bin/python" -m compileall -q -f --invalidation-mode unchecked-hash "$packages"
	mv "$environment/layer" "$boto3"
	rm -rf "$environment"
}

step_operator() {
	[[ -e $cnpg/manager ]] && return
	say "building CloudNativePG $cnpg_version (about five CPU-minutes)"
	local module=github.com/cloudnative-pg/cloudnative-pg
	rm -rf "$cnpg"
	mkdir -p "$cnpg"
	(
		cd "$cnpg"
		export GOFLAGS= GOWORK=off
		go mod init scratch 2>/dev/null
		go get -tool "$module/cmd/manager@v$cnpg_version" 2>get.log || { cat get.log >&2 && exit 1; }
		install -m 644 "$(go list -m -f '{{.Dir}}' $module)/releases/cnpg-$cnpg_version.yaml" release.yaml
		# Inlining and debug data cost much build time and give a test nothing.
		CGO_ENABLED=0 go build -gcflags 'all=-l -dwarf=false' -ldflags '-s -w' -o manager.partial $module/cmd/manager
		mv manager.partial manager
	)
}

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
	local sources=() file
	for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
		if [[ -s $file ]]; then sources+=("$file"); fi
	done
	# shellcheck disable=SC2016 # mmdebstrap gives each hook the root as $1.
	unshare --mount mmdebstrap --quiet --mode=root --variant=essential --format=tar \
		--include="postgresql-$postgres_major,barman-cli-cloud,ca-certificates" \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--essential-hook='mkdir -p "$1/etc/postgresql-common"; echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.conf"' \
		--customize-hook='chroot "$1" sh -ec "groupmod -o -g 26 postgres; usermod -o -u 26 -g 26 postgres"' \
		bookworm "$postgres/rootfs.partial" "${sources[@]}"
	mv "$postgres/rootfs.partial" "$postgres/rootfs.tar"
}

(($#)) || set -- packages programs boto3 etcd operator postgresql
mkdir -p "$cache"
for step; do
	"step_$step"
done
