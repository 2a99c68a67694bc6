#!/usr/bin/env bash
# Runs each fuzz test in turn, or those whose names match FUZZ, for FUZZTIME. The arguments go to go test.
# Go saves a failing input under the package's testdata/fuzz, where every later test run replays it.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
while IFS=: read -r file name; do
	name=${name#func }
	[[ $name =~ ${FUZZ:-.} ]] || continue
	echo "Fuzzing $name in $(dirname "$file")"
	# By default Go spends up to a minute on shrinking each input that reaches new code, which uses up most of a run.
	go test -run='^$' -fuzz="^$name\$" -fuzztime="${FUZZTIME:-10m}" -fuzzminimizetime=100x "$@" "./$(dirname "$file")" </dev/null || status=1
done < <(grep -rEo --include='*_test.go' '^func Fuzz\w+' internal pkg)
exit $status
