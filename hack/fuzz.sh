#!/bin/sh
# Usage: fuzz.sh DURATION PACKAGE...
# Runs every fuzz target in turn, as go test takes only one at a time.
set -eu
duration=$1
shift

dirs=$(go list -f '{{.Dir}}' "$@")
echo "$dirs" | while read -r dir; do
	cat "$dir"/*_test.go 2>/dev/null | sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' | while read -r target; do
		echo "Fuzzing $target in $dir"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" "$dir"
	done
done
