#!/usr/bin/env bash
# Packs the programs, manifests and manual into dist/. GOOS and GOARCH choose the platform.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

version=$(sed -n 's/^const Version = "\(.*\)"$/\1/p' internal/program/version/version.go)
name=servicehub-${version:?is not in internal/program/version}-$(go env GOOS)-$(go env GOARCH)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

mkdir -p dist "$stage/$name/bin"
go build -ldflags='-s -w' -o "$stage/$name/bin/" ./cmd/...
ln -s kubectl-dataplane "$stage/$name/bin/kubectl_complete-dataplane"
cp -R LICENSE ./*.md docs artifacts "$stage/$name"
find "$stage/$name/artifacts" "$stage/$name/docs" -name '*.go' -delete
# The manual links to the examples and the console test.
cp -R examples "$stage/$name"
tar -c --exclude=node_modules test/console | tar -C "$stage/$name" -x
tar -C "$stage" -czf "dist/$name.tar.gz" "$name"

cd dist
if command -v sha256sum >/dev/null; then
  sha256sum "$name.tar.gz"
else
  shasum -a 256 "$name.tar.gz"
fi >"$name.tar.gz.sha256"
echo "Wrote dist/$name.tar.gz"
