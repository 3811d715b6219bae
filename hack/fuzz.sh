#!/bin/sh
# Usage: fuzz.sh LIMIT PACKAGE...
# Runs every fuzz target in turn, as go test takes only one at a time. LIMIT is
# its -fuzztime: a count such as 50000x, or a duration.
set -eu
limit=$1
shift

dirs=$(go list -f '{{.Dir}}' "$@")
echo "$dirs" | while read -r dir; do
	cat "$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' | while read -r target; do
		echo "Fuzzing $target in $dir"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$limit" "$dir"
	done
done
