#!/usr/bin/env bash
# The whole of "make e2e". Its arguments go to the test program.
. "$(dirname "$0")/lib.sh"
cd "$root"

[[ $(uname) == Linux ]] && ((EUID == 0)) || die "this needs Linux and root"
"$here/prepare.sh"
go test -c -tags e2e -o bin/e2e.test ./test/e2e

# The count of results is the test's last line, so nothing may print after it.
"$here/node.sh" up
trap '"$here/node.sh" down' EXIT
"$here/images.sh"
say "the node's logs will be kept in $cache/logs"
cd test/e2e
"$here/node.sh" exec "$root/bin/e2e.test" -test.v -test.timeout=90m "$@"
