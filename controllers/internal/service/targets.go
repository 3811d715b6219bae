package service

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

var hashSeed = maphash.MakeSeed()

// role is what a Node may be to the shard's load balancers.
type role int

const (
	// outside is a Node that is removed from them.
	outside role = iota
	// undecided is a Node that is neither added nor removed.
	undecided
	// target is a Node that is added.
	target
)

// roleOf removes a Node only if it is excluded, or is known to be somebody else's.
// One that is not Ready or is cordoned stays: the load balancer's own health check decides about it.
func roleOf(s nodestate.Status) role {
	value, labelled := s.Node.Labels[v1.LabelNodeExcludeBalancers]
	exclude, err := strconv.ParseBool(value)
	switch {
	case s.Node.DeletionTimestamp != nil, labelled && (exclude || err != nil), nodeinfo.HasTaint(s.Node, autoscalerTaint):
		return outside
	case s.Proven():
		return target
	case s.Relation != sharding.Foreign, s.Reason == sharding.NotExternal, s.Reason == sharding.MalformedID:
		return undecided
	}
	return outside
}

// targetFields is all that any load balancer may depend on in a Node.
func targetFields(s nodestate.Status) string {
	var sum uint64
	switch roleOf(s) {
	case outside:
		return ""
	case undecided:
		sum = maphash.Comparable(hashSeed, s.Node.UID)
	case target:
		sum = hashTarget(s, nil)
		for key, value := range s.Node.Labels { // In any order.
			sum += maphash.Comparable(hashSeed, [2]string{key, value})
		}
	}
	return string(binary.BigEndian.AppendUint64(nil, sum))
}

// hashTarget covers, of the Node's labels, only those with the given keys.
func hashTarget(s nodestate.Status, labelKeys []string) uint64 {
	type identity struct {
		name, id string
		stopped  bool
	}
	type label struct {
		value string
		set   bool
	}
	sum := maphash.Comparable(hashSeed, identity{s.Node.Name, s.ID, s.LastFound == providers.Stopped})
	for _, address := range s.Node.Status.Addresses {
		sum = 31*sum + maphash.Comparable(hashSeed, address)
	}
	for _, key := range labelKeys {
		value, set := s.Node.Labels[key]
		sum = 31*sum + maphash.Comparable(hashSeed, label{value, set})
	}
	return sum
}

// nodeLabels returns the keys of the Node labels that the Service's targets depend on.
func (t *task) nodeLabels() []string {
	if user, ok := t.LoadBalancers.(providers.NodeLabelUser); ok {
		return slices.Sorted(slices.Values(user.NodeLabels(t.service.DeepCopy())))
	}
	return nil
}

// targetSet is the targets of one Service at one moment.
type targetSet struct {
	providers.Targets
	targetSummary
}

// targetSummary is what must be remembered of a targetSet to tell whether a later one needs a call.
type targetSummary struct {
	// version is a hash of the Owned Nodes, and is zero if there are none.
	version   uint64
	undecided sets.Set[types.UID]
}

func newTargetSet(statuses []nodestate.Status, labelKeys []string) *targetSet {
	slices.SortFunc(statuses, func(a, b nodestate.Status) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	set := &targetSet{targetSummary: targetSummary{undecided: sets.New[types.UID]()}}
	for _, status := range statuses {
		entry := providers.Target{Node: status.Node, ID: status.ID}
		switch roleOf(status) {
		case target:
			set.Owned = append(set.Owned, entry)
			set.version = 31*set.version + hashTarget(status, labelKeys)
		case undecided:
			entry.Missing = status.Relation == sharding.Owned
			set.Undecided = append(set.Undecided, entry)
			set.undecided.Insert(status.Node.UID)
		}
	}
	return set
}

// summary returns a copy that does not keep the Nodes in memory.
func (s *targetSet) summary() *targetSummary { return new(s.targetSummary) }

// differsFrom reports whether a load balancer that has the applied targets may need
// a change. A new undecided Node calls for none, but one that has left may have been a target.
func (s *targetSet) differsFrom(applied *targetSummary) bool {
	return applied == nil || s.version != applied.version || !s.undecided.IsSuperset(applied.undecided)
}
