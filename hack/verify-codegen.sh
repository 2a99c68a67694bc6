#!/usr/bin/env bash
# Fails when the checked-in generated code differs from what the API types give.
# It generates in a copy, so the working tree stays as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir "$copy/pkg"
cp -R go.mod go.sum hack "$copy"
cp -R pkg/apis "$copy/pkg"

"$copy/hack/update-codegen.sh"
if ! diff -ru pkg/apis "$copy/pkg/apis" || ! diff -ru pkg/generated "$copy/pkg/generated"; then
  echo "Generated code is out of date: run 'make generate'." >&2
  exit 1
fi
