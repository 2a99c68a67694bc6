#!/usr/bin/env bash
# Prints the folder of PostgreSQL's programs for the tests, and installs them from conda-forge the first time.
set -euo pipefail

major=17
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/servicehub/postgresql-$major
# Under root the server runs as nobody, who cannot enter root's home.
((EUID != 0)) || prefix=/var/cache/servicehub/postgresql-$major

if [[ ! -e $prefix/complete ]]; then
	conda=$(command -v micromamba mamba conda | head -n 1) || true
	if [[ ! $conda ]]; then
		echo "micromamba, mamba or conda is needed, to install PostgreSQL $major" >&2
		exit 1
	fi
	rm -rf "$prefix"
	"$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "postgresql=$major" >&2
	touch "$prefix/complete"
fi
echo "$prefix/bin"
