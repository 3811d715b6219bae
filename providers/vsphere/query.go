package vsphere

import (
	"net/netip"
	"strings"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// vmQuery is a providers.Query with what to search vCenter for. It never changes.
type vmQuery struct {
	providers.Query
	// position is the query's index in its batch.
	position int
	key      vcenter.SearchKey
	// addresses, if any, restrict a match by host name to a guest that has one of them.
	addresses []netip.Addr
}

func newVMQuery(position int, query providers.Query) *vmQuery {
	q := &vmQuery{Query: query, position: position}
	if !q.isClaim() {
		q.key.UUID = smbios.ParseUUID(query.ID).Canonical()
		return q
	}
	// A claim starts afresh, whatever is recorded on the Node.
	q.Scope, q.Handle = "", ""

	// The name alone counts only for a Node that has no systemUUID, or one of zeros.
	// Otherwise a VM that has the name but not the UUID may be another machine.
	systemUUID := query.Node.Status.NodeInfo.SystemUUID
	q.key.UUID = smbios.ParseUUID(systemUUID).Canonical()
	if strings.Trim(systemUUID, "0- \n") == "" {
		q.key.HostName = strings.ToLower(query.Node.Name)
	}
	return q
}

// fallback returns the query to try if this one finds no VM, or nil. A guest can report
// another systemUUID than its VM's. The Node's name and one of its addresses then
// identify the VM together.
func (q *vmQuery) fallback() *vmQuery {
	if !q.isClaim() || q.key.HostName != "" {
		return nil
	}
	addresses := nodeip.Reported(q.Node)
	if len(addresses) == 0 {
		return nil
	}
	return &vmQuery{Query: q.Query, position: q.position, key: vcenter.SearchKey{HostName: strings.ToLower(q.Node.Name)}, addresses: addresses}
}

// isClaim reports whether the Node has no providerID, and gets one from the answer.
func (q *vmQuery) isClaim() bool { return q.ID == "" }

// mayBeForeign reports whether the providerID is a bare UUID whose VM was never seen.
// Other clouds use that form too, so such a Node must not be reported as missing.
func (q *vmQuery) mayBeForeign() bool {
	return q.Scope == "" && !smbios.ParseUUID(q.Node.Spec.ProviderID).IsZero()
}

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
		hasAddress := len(q.addresses) == 0 || len(ownedBy(vm.Guest, q.addresses)) > 0
		// A stopped guest's name may be out of date.
		return vm.Running && strings.EqualFold(vm.Guest.HostName, q.key.HostName) && hasAddress
	}
	return vm.UUID.Canonical() == q.key.UUID
}
