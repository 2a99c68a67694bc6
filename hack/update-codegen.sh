#!/usr/bin/env bash
# Writes pkg/generated and the zz_generated files of the API package anew.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
api=$module/pkg/apis/services/v1alpha1
out=$module/pkg/generated
machinery=(
  k8s.io/apimachinery/pkg/apis/meta/v1
  k8s.io/apimachinery/pkg/runtime
  k8s.io/apimachinery/pkg/version
  k8s.io/apimachinery/pkg/api/resource
)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

generate() {
  echo "$1"
  go tool "$1" --go-header-file /dev/null "${@:2}"
}

rm -rf pkg/generated pkg/apis/services/v1alpha1/zz_generated.*.go

generate deepcopy-gen --output-file zz_generated.deepcopy.go "$api"
generate defaulter-gen --output-file zz_generated.defaults.go "$api"
generate openapi-gen --output-file zz_generated.openapi.go \
  --output-dir pkg/generated/openapi --output-pkg "$out/openapi" \
  --output-model-name-file zz_generated.model_name.go \
  --report-filename "$scratch/violations" \
  "${machinery[@]/#/--readonly-pkg=}" "${machinery[@]}" "$api"
if grep -F "$api" "$scratch/violations" >&2; then
  echo "The API types break the rules above." >&2
  exit 1
fi
generate applyconfiguration-gen \
  --output-dir pkg/generated/applyconfiguration --output-pkg "$out/applyconfiguration" "$api"
generate client-gen --clientset-name versioned \
  --output-dir pkg/generated/clientset --output-pkg "$out/clientset" \
  --apply-configuration-package "$out/applyconfiguration" \
  --input-base "$module/pkg/apis" --input services/v1alpha1
generate lister-gen --output-dir pkg/generated/listers --output-pkg "$out/listers" "$api"
generate informer-gen --output-dir pkg/generated/informers --output-pkg "$out/informers" \
  --versioned-clientset-package "$out/clientset/versioned" --listers-package "$out/listers" "$api"
