package nsx

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/multiccm/multiccm/internal/inputs"
)

// A scope is NSX's word for a tag's key. The stock CPI finds its objects by these.
const (
	ownerScope   = "owner"
	clusterScope = "cluster"
	serviceScope = "service"
	portScope    = "port"
	ipPoolScope  = "ippoolid"
	classScope   = "lbclass"

	clusterNameScope = "vsphere.k8s.io/cluster-name"
	nodeNameScope    = "vsphere.k8s.io/node-name"
)

var stockScopes = []string{ownerScope, clusterScope, serviceScope, portScope, ipPoolScope, classScope}

// These scopes tell apart what has the same names. The stock CPI ignores them.
const (
	clusterIDScope  = "multiccm.io/cluster-id"
	serviceUIDScope = "multiccm.io/service-uid"
	nodeUIDScope    = "multiccm.io/node-uid"

	// allocationScope gives a pool the path of an adopted IP allocation, which cannot
	// be tagged itself, because NSX never updates one.
	allocationScope = "multiccm.io/allocation"

	// requestedScope marks an IP allocation whose allocation_ip is only a request.
	requestedScope = "multiccm.io/requested-address"

	// createdForScope names the Service for which an lbService was created.
	createdForScope = "multiccm.io/created-for"
)

// reservedScope reports whether a configured tag with the scope is left out.
func reservedScope(scope string) bool {
	return slices.Contains(stockScopes, scope) || strings.HasPrefix(scope, "multiccm.io/")
}

// NSX's limits on tags.
const maxTags, maxScopeLength, maxTagLength = 30, 128, 256

// checkTags refuses configured tags that NSX would refuse on a virtual server.
func checkTags(configured map[string]string) error {
	scopes := filter(slices.Sorted(maps.Keys(configured)), func(scope string) bool { return !reservedScope(scope) })
	if room := maxTags - len(stockScopes); len(scopes) > room {
		return inputs.LimitError(room, "entries")
	}
	for _, scope := range append(scopes, ownerScope) {
		if utf8.RuneCountInString(scope) > maxScopeLength || utf8.RuneCountInString(configured[scope]) > maxTagLength {
			return fmt.Errorf("%.40q is too long: NSX takes %d characters in a name and %d in a value", scope, maxScopeLength, maxTagLength)
		}
	}
	return nil
}

type tag struct {
	Scope string `json:"scope"`
	Tag   string `json:"tag"`
}

type tags []tag

func (ts tags) index(scope string) int {
	return slices.IndexFunc(ts, func(t tag) bool { return t.Scope == scope })
}

func (ts tags) get(scope string) string {
	if i := ts.index(scope); i >= 0 {
		return ts[i].Tag
	}
	return ""
}

// has is false for an empty value, which proves nothing.
func (ts tags) has(scope, value string) bool { return value != "" && ts.get(scope) == value }

// with returns a copy in which more are replaced or added. It leaves out those that
// have no value, and the last of those that NSX has no room for.
func (ts tags) with(more ...tag) tags {
	ts = slices.Clone(ts)
	for _, t := range more {
		i := ts.index(t.Scope)
		switch {
		case t.Tag == "":
		case i >= 0:
			ts[i] = t
		case len(ts) < maxTags:
			ts = append(ts, t)
		}
	}
	return ts
}
