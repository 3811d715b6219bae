#!/bin/sh
# Usage: node.sh DIRECTORY NAME KUBELET-FLAG...
# Runs containerd and a kubelet as one machine. It needs mount and UTS namespaces of its own.
set -eu
dir=$1 name=$2
shift 2

hostname "$name"
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/log
mkdir -p "$dir/lib"
mount --bind "$dir/lib" /var/lib
mount --make-shared /var/lib
# Without DMI, the kubelet reports the machine ID as its systemUUID.
mount -t tmpfs tmpfs /sys/class/dmi 2>/dev/null || true
mount --bind "$dir/machine-id" /etc/machine-id

containerd --config "$dir/containerd.toml" >"$dir/containerd.log" 2>&1 &
until ctr --address "$dir/containerd.sock" --connect-timeout 1s version >/dev/null 2>&1; do
	kill -0 $! || { cat "$dir/containerd.log" && exit 1; }
	sleep 0.1
done
for image in ${IMAGES:-}; do
	ctr --address "$dir/containerd.sock" --namespace k8s.io images import "$image"
done
exec kubelet --config "$dir/kubelet.yaml" --hostname-override "$name" --cloud-provider=external "$@"
