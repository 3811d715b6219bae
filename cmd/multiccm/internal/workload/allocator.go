package workload

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// AllocatesPodCIDRs reports whether the pod runs an allocator of podCIDRs: kube-controller-manager's,
// or that of a stock CCM which has one. The other CCMs take the same flag, and ignore it.
func AllocatesPodCIDRs(pod v1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(container v1.Container) bool {
		flags := FlagsOf(container)
		program := container.Image + " " + strings.Join(slices.Concat(container.Command, container.Args), " ")
		hasAllocator := strings.Contains(program, "kube-controller-manager") ||
			slices.Contains([]string{"azure", "gce", "talos"}, flags.Get("cloud-provider"))
		isTurnedOff := slices.ContainsFunc(strings.Split(flags.Get("controllers"), ","), func(entry string) bool {
			return slices.Contains([]string{"-nodeipam", "-node-ipam", "-node-ipam-controller"}, entry)
		})
		return hasAllocator && !isTurnedOff && flags.isOn("allocate-node-cidrs", false)
	})
}
