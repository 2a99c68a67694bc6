#!/usr/bin/env bash
# Runs the tests that need no sandbox. The arguments go to go test.
#
# -race makes a test several times slower, so it is left out where it has nothing to find: in
# packages that start no goroutine, and in the tests that repeat others with a crash after each write.
set -euo pipefail
cd "$(dirname "$0")/.."

# "go vet" checks all the code by itself. Here it would do so again for the build with -race.
export GOFLAGS="${GOFLAGS:-} -vet=off"

services=./internal/hub/services
crash_sweeps='BetweenAnyTwoWrites|ThoughTheHubCrashes|ThroughCrashes'

without_race=()
for argument; do
	[[ $argument == -race ]] || without_race+=("$argument")
done

imports=$(go list -f '{{.ImportPath}} {{.Imports}} {{.TestImports}} {{.XTestImports}}' ./... |
	grep -Ev '^\S+/(test/integration|test/chaos|hub/services) ')
concurrent='[[ ](context|sync|sync/atomic|net/http)[] ]'

# shellcheck disable=SC2046 # Each package is an argument.
{
	go test "$@" $(grep -E "$concurrent" <<<"$imports" | cut -d' ' -f1)
	go test ${without_race[@]+"${without_race[@]}"} $(grep -Ev "$concurrent" <<<"$imports" | cut -d' ' -f1)
}
go test -skip="$crash_sweeps" "$@" "$services"
go test -run="$crash_sweeps" ${without_race[@]+"${without_race[@]}"} "$services"
