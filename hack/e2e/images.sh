#!/usr/bin/env bash
# Builds the test's images. They have the names that the shipped catalog
# uses, so nothing is pulled. Those that call the object store trust its private authority in place of the public ones.
#
# Usage: images.sh [IMAGE]...
. "$(dirname "$0")/lib.sh"
cd "$root"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
store_ca=$images/store-ca.crt
roots=/etc/ssl/certs/ca-certificates.crt

# Usage: pack ARCHIVE NAME:TAG [FLAG]... LAYER...
pack() { go run ./hack/packimage --output "$images/$1.tar" --name "${@:2}"; }

# Usage: pack_database ARCHIVE NAME:TAG PROGRAM_FOLDER [FLAG]... [LAYER]...
pack_database() {
	install -D -m 644 "$store_ca" "$work/roots$roots"
	pack "$1" "$2" --user 26 --env "PATH=$3:/usr/bin:/bin" --env "AWS_CA_BUNDLE=$roots" "$postgres/rootfs.tar" "$work/roots" "${@:4}"
}

build_certificates() {
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
	openssl req -x509 "${key[@]}" -subj /CN=e2e-store-ca -keyout "$work/ca.key" -out "$store_ca" \
		-addext keyUsage=critical,keyCertSign 2>/dev/null
	openssl req -x509 "${key[@]}" -subj /CN=s3 -CA "$store_ca" -CAkey "$work/ca.key" -keyout "$images/store.key" -out "$images/store.crt" \
		-addext basicConstraints=CA:FALSE -addext "subjectAltName=DNS:s3.default.svc" 2>/dev/null
}

build_pause() {
	install -D /bin/busybox "$work/pause/sleep"
	pack pause localhost/e2e/pause:1 --entrypoint /sleep --entrypoint 2147483647 "$work/pause"
}

build_etcd() {
	local library
	install -D "$etcd" "$work/etcd/bin/etcd"
	for library in $(ldd "$etcd" | grep -o '/[^ ]*'); do install -D "$library" "$work/etcd$library"; done
	pack etcd localhost/e2e/etcd:1 --env PATH=/bin "$work/etcd"
}

build_operator() {
	local program version
	# The operator detects the architectures that it supports from these file names.
	program=operator/manager_$(go env GOARCH)
	for version in $earlier_cnpg $cnpg_version; do
		install -D "$cache/cnpg-$version/manager" "$work/operator/$program"
		ln -sf "$program" "$work/operator/manager"
		pack "operator-$version" "ghcr.io/cloudnative-pg/cloudnative-pg:$version" "$work/operator"
	done
}

build_postgresql() {
	local repository=ghcr.io/cloudnative-pg/postgresql release
	release=$(tar -xOf "$postgres/rootfs.tar" ./var/lib/dpkg/status | sed -n "/^Package: postgresql-$postgres_major\$/,/^\$/s/^Version: \([0-9.]*\).*/\1/p")
	grep -q "$repository:$release-" artifacts/catalog/plan-ha.yaml || die "Debian has PostgreSQL $release; put that into the shipped plans"
	pack_database postgresql "$repository:$release-system-$debian" "/usr/lib/postgresql/$postgres_major/bin"
	pack_database earlier-postgresql "$repository:$earlier_postgres-system-$debian" /opt/pg/bin "$earlier/layer"
	# conda-forge's programs look for their libraries where they were installed, and pg_upgrade runs the earlier release's too.
	pack_database later-postgresql "$repository:$later_postgres-system-$debian" /opt/later-pg/bin "$earlier/layer" "$later/layer"
}

# One image serves as the plugin and as its sidecar, which needs Barman.
build_plugin() {
	install -D "$plugin/manager" "$work/plugin/manager"
	pack_database plugin localhost/e2e/barman-plugin:1 /bin --entrypoint /manager "$work/plugin"
}

# Usage: build_from CHECKOUT PREFIX
build_from() {
	IMAGE_REPOSITORY='' IMAGE_TAG='' IMAGE_ARCH='' IMAGE_DIR=$work CA_BUNDLE=$store_ca "$1/hack/image.sh" >/dev/null
	mv "$work/apiserver.tar" "$images/$2apiserver.tar"
	mv "$work/runner.tar" "$images/$2runner.tar"
}

build_servicehub() {
	build_from "$root" ""
	mv "$work/console.tar" "$images/"
}

build_released() { IMAGE_PROGRAMS=$released/programs build_from "$released" released-; }

(($#)) || set -- certificates pause etcd operator postgresql plugin servicehub released
mkdir -p "$images"
for image; do
	say "building: $image"
	"build_$image"
done
