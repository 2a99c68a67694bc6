#!/usr/bin/env bash
# Builds the test's images and loads them into the running node. Those that call
# the object store trust its private authority in place of the public ones.
#
# Usage: images.sh [pause|etcd|operator|postgresql|servicehub]...
. "$(dirname "$0")/lib.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
store_ca=$state/pki/store-ca.crt

load() {
	"$here/node.sh" exec ctr --namespace k8s.io images import - <"$1" >/dev/null
	rm "$1"
}

# Usage: pack NAME:TAG [FLAG]... LAYER...
pack() {
	go run ./hack/packimage --output "$work/image.tar" --name "localhost/e2e/$1" "${@:2}"
	load "$work/image.tar"
}

image_pause() {
	install -D /bin/busybox "$work/pause/sleep"
	pack pause:1 --entrypoint /sleep --entrypoint 2147483647 "$work/pause"
}

image_etcd() {
	local library
	install -D "$etcd" "$work/etcd/bin/etcd"
	for library in $(ldd "$etcd" | grep -o '/[^ ]*'); do install -D "$library" "$work/etcd$library"; done
	pack etcd:1 --env PATH=/bin "$work/etcd"
}

image_operator() {
	local program
	# The operator detects the architectures that it supports from these file names.
	program=operator/manager_$(go env GOARCH)
	install -D "$cnpg/manager" "$work/operator/$program"
	ln -s "$program" "$work/operator/manager"
	pack "cloudnative-pg:$cnpg_version" "$work/operator"
	sed -E "s|ghcr.io/cloudnative-pg/cloudnative-pg:|localhost/e2e/cloudnative-pg:|; s|imagePullPolicy: Always|imagePullPolicy: Never|" \
		"$cnpg/release.yaml" >"$state/cloudnative-pg.yaml"
}

image_postgresql() {
	local roots=/etc/ssl/certs/ca-certificates.crt release
	release=$(tar -xOf "$postgres/rootfs.tar" ./var/lib/dpkg/status | sed -n "/^Package: postgresql-$postgres_major\$/,/^\$/s/^Version: \([0-9.]*\).*/\1/p")
	echo "$release" >"$state/postgresql-release"
	install -D -m 644 "$store_ca" "$work/roots$roots"
	pack "postgresql:$release" --user 26 --env "PATH=/usr/lib/postgresql/$postgres_major/bin:/usr/bin:/bin" \
		--env "AWS_CA_BUNDLE=$roots" "$postgres/rootfs.tar" "$boto3" "$work/roots"
}

image_servicehub() {
	IMAGE_REPOSITORY='' IMAGE_TAG='' IMAGE_ARCH='' make --no-print-directory --silent image IMAGE_DIR="$work" CA_BUNDLE="$store_ca" >/dev/null
	load "$work/apiserver.tar"
	load "$work/runner.tar"
}

(($#)) || set -- pause etcd operator postgresql servicehub
for image; do
	say "building and loading the image: $image"
	"image_$image"
done
