package vsphere

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// rank orders the VMs that share a UUID, such as copies and replicas. The lowest is the Node's.
type rank int

const (
	// rankRecorded is the VM whose handle is recorded on the Node, with nothing against it.
	rankRecorded rank = iota
	// rankNamed is another running VM, whose guest has the Node's name.
	rankNamed
	// rankRecordedOtherName is the recorded VM, if its guest has another name than the Node.
	rankRecordedOtherName
	// rankRunning is any other running VM.
	rankRunning
	// rankRecordedButReady is the recorded VM, if it is stopped while the Node is Ready.
	// Either it has only just stopped, or the Node has failed over to a copy.
	rankRecordedButReady
	// rankStopped is any other stopped VM.
	rankStopped
)

func rankOf(q *vmQuery, vm *vcenter.VM, scope string) rank {
	named := sameHost(vm.Guest.HostName, q.Node.Name)
	if vm.Handle == q.handleIn(scope) {
		switch {
		case !vm.Running && isReady(q.Node):
			return rankRecordedButReady
		case vm.Running && vm.Guest.HostName != "" && !named:
			return rankRecordedOtherName
		}
		return rankRecorded
	}
	switch {
	case !vm.Running:
		return rankStopped
	case named:
		return rankNamed
	}
	return rankRunning
}

// worthSearching reports whether to search the inventory for a better match.
func (r rank) worthSearching() bool { return r != rankRecorded && r != rankRecordedOtherName }

// sameHost compares two host names, of which either may lack its domain.
func sameHost(a, b string) bool {
	a = strings.ToLower(a) + "."
	b = strings.ToLower(b) + "."
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func isReady(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}
