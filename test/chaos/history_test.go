package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// history is all that the checker knows of a run. Its times come from one
// machine's clock, and its resourceVersions from one etcd, so both are ordered.
type history struct {
	// audit holds the writes in order of arrival. Each process has a user of its own.
	audit []cluster.AuditEntry
	// calls holds what the replicas sent to the clouds that have load balancers and routes.
	calls []*cloudCall

	// machines is the clouds' truth, by the name of the Node.
	machines map[string]machine
	// periods is the truth about the Services, in order of beginning.
	periods []*period
	// foreign is what the clouds held before the cluster's first replica started.
	foreign []object

	// nodes and services are the cluster at the end, by name.
	nodes    map[string]*v1.Node
	services map[string]*v1.Service
	// objects and balancers are the clouds at the end. Foreign load balancers are left out.
	objects   []object
	balancers []loadBalancer

	renewDeadline time.Duration
	// workers is how many writes of each class one term can have under way at once.
	workers map[writeClass]int
}

// writeClass stands for the workers that send a write.
type writeClass string

const (
	nodeOrEventWrite writeClass = "Nodes and Events"
	conditionWrite   writeClass = "the condition NetworkUnavailable"
	serviceWrite     writeClass = "Services"
	routeWrite       writeClass = "routes"
	balancerWrite    writeClass = "load balancers"
)

// machine is the truth about what a Node runs on.
type machine struct {
	// owner is the only shard that may write to the Node. A foreign Node has none.
	owner      string
	providerID string
	state      state
	// died is taken before the cloud is told, and is zero for a live machine.
	died time.Time
	// firstStopped is taken likewise, and is zero for a machine that has always run.
	firstStopped    time.Time
	joinedWithoutID bool

	// hop is how a route or a pool names the machine: by instance ID or by address.
	hop string
	// podCIDR is empty for most Nodes, which need no route.
	podCIDR string
}

func (m machine) routedBy(o object) bool {
	return o.kind.isRoute() && o.destination == m.podCIDR && o.hop == m.hop
}

type state string

const (
	running    state = "running"
	stopped    state = "stopped"
	terminated state = "terminated" // and the cloud says so
	vanished   state = "vanished"   // purged or destroyed
)

// write is a replica's request to change something, whatever the answer.
type write struct {
	cluster.AuditEntry
	// shard is empty for a process's own writes, such as those to Leases.
	shard string
	// holder is whom a write to a Lease names. A release names nobody.
	holder string
	// version is the resourceVersion that the write depends on, or zero.
	version int64
	// decidedAfter is a moment at which that version did not exist yet.
	decidedAfter time.Time
	// networkUnavailable is what the write sets that condition of a Node to, if anything.
	networkUnavailable v1.ConditionStatus
	// taints and podCIDRs are what the write gives a Node, if it names them.
	taints   []v1.Taint
	podCIDRs []string
}

func (w write) class() writeClass {
	switch {
	case w.Resource == "services":
		return serviceWrite
	case w.networkUnavailable != "":
		return conditionWrite
	}
	return nodeOrEventWrite
}

func networkUnavailable(conditions []v1.NodeCondition) v1.ConditionStatus {
	for _, condition := range conditions {
		if condition.Type == v1.NodeNetworkUnavailable {
			return condition.Status
		}
	}
	return ""
}

func (w write) succeeded() bool { return w.Code/100 == 2 }
func (w write) refused() bool   { return w.Code/100 == 4 }

// writesOf returns what the replicas sent, in order of arrival.
func writesOf(audit []cluster.AuditEntry) ([]write, error) {
	var writes []write
	for _, entry := range audit {
		if entry.User == cluster.AdminUser || !entry.IsWrite() {
			continue
		}
		w, err := parseWrite(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry, err)
		}
		writes = append(writes, w)
	}
	slices.SortStableFunc(writes, func(a, b write) int { return a.Received.Compare(b.Received) })
	dateDecisions(writes)
	return writes, nil
}

func parseWrite(entry cluster.AuditEntry) (write, error) {
	w := write{AuditEntry: entry}
	_, w.shard, _ = strings.Cut(entry.UserAgent, " shard/")
	if len(entry.Body) == 0 || entry.Resource != "nodes" && entry.Resource != "leases" {
		return w, nil
	}
	var body struct {
		Metadata, Preconditions struct{ ResourceVersion string }
		Spec                    struct {
			HolderIdentity string
			Taints         []v1.Taint
			PodCIDRs       []string
		}
		Status struct{ Conditions []v1.NodeCondition }
	}
	err := json.Unmarshal(entry.Body, &body)
	if err == nil {
		w.holder = body.Spec.HolderIdentity
		w.taints = body.Spec.Taints
		w.podCIDRs = body.Spec.PodCIDRs
		w.networkUnavailable = networkUnavailable(body.Status.Conditions)
		w.version, err = strconv.ParseInt(cmp.Or(body.Metadata.ResourceVersion, body.Preconditions.ResourceVersion, "0"), 10, 64)
	}
	return w, err
}

// dateDecisions fills in decidedAfter. The audit log shows when a request
// arrived and not when it was sent, but nobody can name a version before it
// exists. Of two successful writes to one object, the second names a version
// that was made after the first arrived, and so was every higher version.
func dateDecisions(writes []write) {
	type landmark struct {
		version   int64
		madeAfter time.Time
	}
	var landmarks []landmark
	lastChange := map[string]time.Time{}
	for _, w := range writes {
		if object := w.Resource + "/" + w.Name; w.succeeded() && w.version != 0 {
			landmarks = append(landmarks, landmark{w.version, lastChange[object]})
			lastChange[object] = w.Received
		}
	}
	slices.SortFunc(landmarks, func(a, b landmark) int { return cmp.Compare(a.version, b.version) })
	for i := 1; i < len(landmarks); i++ {
		if earlier := landmarks[i-1].madeAfter; earlier.After(landmarks[i].madeAfter) {
			landmarks[i].madeAfter = earlier
		}
	}
	for i, w := range writes {
		if n := sort.Search(len(landmarks), func(j int) bool { return landmarks[j].version > w.version }); n > 0 {
			writes[i].decidedAfter = landmarks[n-1].madeAfter
		}
	}
}
