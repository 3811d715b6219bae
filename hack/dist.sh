#!/bin/sh
# Usage: dist.sh VERSION DIRECTORY OS/ARCH...
# Writes a binary and the demo for each platform, the packaged chart and their checksums. It
# adds nothing to DIRECTORY unless all of them were made.
set -eu

fail() {
	echo "$*" >&2
	exit 1
}

[ $# -ge 3 ] || fail "usage: $0 VERSION DIRECTORY OS/ARCH..."
version=$1 directory=$2
shift 2
root=$(cd "$(dirname "$0")/.." && pwd)

# The chart takes the version as its image's tag.
echo "$version" | grep -Eqx '[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}' ||
	fail "version \"$version\" cannot be an image tag: use letters, digits, dots, dashes and underscores"
for platform; do
	echo "$platform" | grep -Eqx '[a-z0-9]+/[a-z0-9]+' ||
		fail "platform \"$platform\" is not OS/ARCH, such as linux/arm64"
done

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
trap 'exit 1' INT TERM

# Helm wants a semantic version. For any other, the chart keeps its own.
chart_version=$(echo "${version#v}" | grep -Ex '[0-9]+\.[0-9]+\.[0-9]+(-.+)?' || true)
helm=$("$root/hack/tools.sh" path helm)
"$helm" package "$root/charts/multiccm" --destination "$staging" \
	--app-version "$version" --version "$chart_version" >/dev/null

for platform; do
	os=${platform%/*} arch=${platform#*/}
	echo "Building for $platform"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go -C "$root" build -tags grpcnotrace \
		-ldflags "-s -w -X github.com/multiccm/multiccm/internal/version.version=$version" \
		-o "$staging/multiccm-$os-$arch" ./cmd/multiccm

	demo=$staging/multiccm-demo
	mkdir -p "$demo/bin" "$demo/hack"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go -C "$root" build -ldflags '-s -w' -o "$demo/bin/demo" ./test/demo
	cp "$staging/multiccm-$os-$arch" "$demo/bin/multiccm"
	cp "$root/hack/demo.sh" "$root/hack/tools.sh" "$demo/hack"
	cp "$root/LICENSE" "$demo"
	tar -czf "$demo-$os-$arch.tar.gz" -C "$staging" multiccm-demo
	rm -r "$demo"
done

checksum=sha256sum
command -v sha256sum >/dev/null || checksum='shasum -a 256'
(cd "$staging" && $checksum multiccm-* >SHA256SUMS)

mkdir -p "$directory"
mv "$staging"/* "$directory"
cat "$directory/SHA256SUMS"
