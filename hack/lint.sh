#!/bin/sh
# Lints the code and tests of every module in the repository.
set -eu
cd "$(dirname "$0")/.."
root=$PWD

hack/tools.sh install golangci-lint
golangci_lint=$(hack/tools.sh path golangci-lint)

unformatted=$(find . -name '.?*' -prune -o -name '*.go' -exec "$(go env GOROOT)/bin/gofmt" -l {} +)
if [ -n "$unformatted" ]; then
	printf 'These files need gofmt:\n%s\n' "$unformatted" >&2
	exit 1
fi

find . -name '.?*' -prune -o -name go.mod -print | while read -r file; do
	module=$(dirname "$file")
	# A module that only pins tools has nothing to lint.
	[ -n "$(find "$module" -name '.?*' -prune -o -name '*.go' -print)" ] || continue
	echo "Linting $module"
	go -C "$module" vet ./...
	(cd "$module" && "$golangci_lint" run --config "$root/.golangci.yml" ./...)
done
