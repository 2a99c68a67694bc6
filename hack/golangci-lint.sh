#!/bin/sh
# Runs the pinned golangci-lint, installing it in the user's cache on first use.
set -eu

version=2.12.2
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/servicehub/golangci-lint-$version

install_from_conda() {
	for tool in micromamba mamba conda; do
		if command -v "$tool" >/dev/null; then
			"$tool" create --yes --prefix "$prefix" --override-channels --channel conda-forge "golangci-lint=$version"
			return
		fi
	done
	return 1
}

if [ ! -x "$prefix/bin/golangci-lint" ]; then
	echo "Installing golangci-lint $version in $prefix" >&2
	rm -rf "$prefix"
	install_from_conda >&2 ||
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
exec "$prefix/bin/golangci-lint" "$@"
