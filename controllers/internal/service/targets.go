package service

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

var hashSeed = maphash.MakeSeed()

// excluded reports whether a Node must get no traffic. One that is not Ready or
// is cordoned stays: the load balancer's own health check decides about it.
func excluded(node *v1.Node) bool {
	value, labelled := node.Labels[v1.LabelNodeExcludeBalancers]
	exclude, err := strconv.ParseBool(value)
	return node.DeletionTimestamp != nil || labelled && (exclude || err != nil)
}

// targetHash is what a load balancer may depend on in a Node. It leaves out the
// autoscaler's taint, which comes and goes too often to be worth an update of its own.
func targetHash(s nodestate.Status) string {
	if s.Relation == sharding.Foreign || excluded(s.Node) {
		return ""
	}
	type identity struct {
		name, id       string
		owned, stopped bool
	}
	sum := maphash.Comparable(hashSeed, identity{s.Node.Name, s.ID, s.Relation == sharding.Owned, s.Observation.State == providers.Stopped})
	for _, address := range s.Node.Status.Addresses {
		sum = 31*sum + maphash.Comparable(hashSeed, address)
	}
	for key, value := range s.Node.Labels { // In any order.
		sum += maphash.Comparable(hashSeed, [2]string{key, value})
	}
	return string(binary.BigEndian.AppendUint64(nil, sum))
}

// targetSet is the targets of one moment. Equal versions mean equal targets.
type targetSet struct {
	providers.Targets
	version [sha256.Size]byte
}

func targetSetOf(statuses []nodestate.Status) targetSet {
	slices.SortFunc(statuses, func(a, b nodestate.Status) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	var r targetSet
	var hashes []byte
	for _, status := range statuses {
		summary := targetHash(status)
		if summary == "" || nodeinfo.HasTaint(status.Node, autoscalerTaint) {
			continue
		}
		hashes = append(hashes, summary...)
		target := providers.Target{Node: status.Node, ID: status.ID}
		if status.Relation == sharding.Owned {
			r.Owned = append(r.Owned, target)
		} else {
			r.Undecided = append(r.Undecided, target)
		}
	}
	r.version = sha256.Sum256(hashes)
	return r
}
