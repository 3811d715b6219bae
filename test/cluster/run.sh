#!/bin/sh
# Runs this package's tests in private network, mount and PID namespaces. Nothing in them
# can reach a network or change the machine, and all that they start ends with them.
set -eu
cd "$(dirname "$0")"
root=$(cd ../.. && pwd)
binary=$root/.tools/build/cluster.test
isolated="unshare --net --mount --pid --fork --mount-proc --kill-child"

if [ -z "${MULTICCM_ISOLATED:-}" ]; then
	if [ "$(id -u)" != 0 ] || ! $isolated true 2>/dev/null; then
		echo "SKIPPED: kubelets need root on Linux, with the right to create namespaces. Run: sudo -E make test-cluster" >&2
		exit 0
	fi
	"$root/hack/tools.sh" install kubelet containerd runc busybox buildah
	go -C "$root" mod download # The image's builder is offline.
	go test -c -o "$binary" .
	MULTICCM_ISOLATED=1 exec $isolated "$PWD/run.sh" "$@"
fi

ip link set lo up

# runc would move the containers into cgroups of their own.
awk '$3 ~ /^cgroup/ { print $2 }' /proc/mounts | while read -r cgroup; do
	mount -o remount,bind,ro "$cgroup"
done

# buildah keeps a cache and locks there.
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib

# Everything else that the tests write goes to a directory that is removed at the end.
TMPDIR=$(mktemp -d)
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT

cover() {
	file=$(mktemp)
	chmod 644 "$file"
	echo "$2" >"$file"
	mount --bind "$file" "$1"
}
# A kubelet sets these for the whole machine, unless they have the values that it wants.
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /etc/resolv.conf ""
cover /etc/hosts "127.0.0.1 localhost"

"$binary" -test.v -test.timeout 30m "$@"
