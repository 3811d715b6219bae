package vsphere

import (
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// target is what a VM is recognised by: the key of its UUID, or else its
// lower-case guest host name. The zero target matches no VM.
type target struct {
	id       uuid
	hostName string
}

// want is a query in this backend's terms.
type want struct {
	target
	// position is the query's index in its batch.
	position int
	// claim means that the Node has no providerID, and gets one from the answer.
	claim         bool
	scope, handle string
	initialize    bool
}

func newWant(position int, query providers.Query) *want {
	w := &want{position: position, claim: query.ID == "", initialize: query.Initialize}
	if !w.claim {
		w.id, w.scope, w.handle = parseUUID(query.ID).key(), query.Scope, query.Handle
		return w
	}
	// A VM that the systemUUID does not find contradicts it, so the name
	// counts only for a Node that has no systemUUID, or one of zeros.
	systemUUID := query.Node.Status.NodeInfo.SystemUUID
	w.id = parseUUID(systemUUID).key()
	if strings.Trim(systemUUID, "0- \n") == "" {
		w.hostName = strings.ToLower(query.Node.Name)
	}
	return w
}

// handleIn returns the handle if it was given out in scope. Each vCenter
// numbers its VMs from 1, so elsewhere it would name a stranger.
func (w *want) handleIn(scope string) string {
	if w.scope != scope {
		return ""
	}
	return w.handle
}

func (t target) matches(m *vm) bool {
	if t.hostName != "" {
		// The name of a stopped guest is history.
		return m.running && strings.EqualFold(m.guest.hostName, t.hostName)
	}
	return m.id.key() == t.id
}
