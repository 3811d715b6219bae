package vsphere

import (
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// vmQuery is a providers.Query with what to search vCenter for. It never changes.
type vmQuery struct {
	providers.Query
	// position is the query's index in its batch.
	position int
	key      vcenter.SearchKey
}

func newVMQuery(position int, query providers.Query) *vmQuery {
	q := &vmQuery{Query: query, position: position}
	if !q.isClaim() {
		q.key.UUID = vcenter.ParseUUID(query.ID).Canonical()
		return q
	}
	// A claim starts afresh, whatever is recorded on the Node.
	q.Scope, q.Handle = "", ""

	// The name counts only for a Node that has no systemUUID, or one of zeros.
	// Otherwise a VM that has the name but not the UUID is another machine.
	systemUUID := query.Node.Status.NodeInfo.SystemUUID
	q.key.UUID = vcenter.ParseUUID(systemUUID).Canonical()
	if strings.Trim(systemUUID, "0- \n") == "" {
		q.key.HostName = strings.ToLower(query.Node.Name)
	}
	return q
}

// isClaim reports whether the Node has no providerID, and gets one from the answer.
func (q *vmQuery) isClaim() bool { return q.ID == "" }

// handleIn returns the handle recorded on the Node, if it was recorded in scope. Each
// vCenter numbers its VMs from 1, so in another one it would name an unrelated VM.
func (q *vmQuery) handleIn(scope string) string {
	if q.Scope != scope {
		return ""
	}
	return q.Handle
}

func (q *vmQuery) matches(vm *vcenter.VM) bool {
	if q.key.HostName != "" {
		// A stopped guest's name may be out of date.
		return vm.Running && strings.EqualFold(vm.Guest.HostName, q.key.HostName)
	}
	return vm.UUID.Canonical() == q.key.UUID
}
