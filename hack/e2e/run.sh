#!/usr/bin/env bash
# The whole of "make e2e".
#
# Usage: run.sh [SCENARIO]...
. "$(dirname "$0")/lib.sh"
cd "$root"

[[ $(uname) == Linux ]] && ((EUID == 0)) || die "this needs Linux and root"
go build -o bin/ ./cmd/kubectl-dataplane
go test -c -tags e2e -o bin/e2e.test ./test/e2e
# Each line has the scenarios that share a cluster.
clusters=$(bin/e2e.test -plan "$@")
"$here/prepare.sh"
"$here/images.sh"

# Each run of the test program adds a line with its passed and its failed steps.
tally=$(mktemp)
trap '"$here/cluster.sh" down; rm "$tally"' EXIT
cd test/e2e
status=0
while read -r -u 3 -a scenarios; do
	"$here/cluster.sh" up
	"$here/cluster.sh" exec "$root/bin/e2e.test" -test.v -test.timeout=0 -tally "$tally" "${scenarios[@]}" || status=1
	"$here/cluster.sh" down "$cache/logs/${scenarios[0]}"
done 3<<<"$clusters"
say "the logs are in $cache/logs"
awk '{ passed += $1; failed += $2 } END { printf "%d passed, %d failed\n", passed, failed }' "$tally"
exit $status
