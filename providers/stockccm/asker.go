package stockccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/lru"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// A child says nothing about an error, so only time can tell one from a slow cloud. These
// count from the question, or from the last answer to an earlier one, as the child takes them in turn.
const (
	// firstPatience is how long a machine may go undescribed before the child is asked whether it exists.
	firstPatience = 2 * time.Second
	lastPatience  = 20 * time.Second

	// addressPatience is how long the addresses may follow the rest of a machine. Some machines have none.
	addressPatience = 5 * time.Second
)

var (
	errSilent   = errors.New("the stock CCM has given no answer; its output in the log says why")
	errAskedFor = errors.New("the stock CCM is still being asked about an earlier Node of this name")
)

// asker looks machines up through a child that runs the Node controllers.
type asker struct {
	*runner
	scope string
	nodes *gateway.Store[*v1.Node]

	mu sync.Mutex
	// open has each question by the name of its Node, and by that of its marker.
	open map[string]*question
	// asked counts the questions. lastDescribed is the number of the last whose machine was described.
	asked, lastDescribed int64
	lastDescribedAt      time.Time
	// lastAsked has the identity of the last Node of each name.
	lastAsked *lru.Cache
}

// question is one lookup. The asker's lock guards what the child's writes change.
type question struct {
	node    *v1.Node
	uid     types.UID
	number  int64
	changed notify.Trigger

	// nameReused is true if another Node had the name before. A deletion names no UID, and may be meant for that one.
	nameReused bool

	// machine is nil until the child has initialised the Node. complete is true once the addresses have followed.
	machine  *providers.Machine
	complete bool

	// state is NotFound or Stopped if the lifecycle controller has said so. passes counts how often it has read the marker.
	state  providers.State
	passes int
}

func (q *question) marker() string { return "multiccm-marker-" + string(q.uid) }

func newAsker(p *program, scope string) *asker {
	a := &asker{scope: scope, nodes: gateway.NewStore[*v1.Node]("Node"), open: map[string]*question{}, lastAsked: lru.New(10000)}
	flags := []string{"--controllers=cloud-node,cloud-node-lifecycle", "--node-monitor-period=500ms", "--node-status-update-frequency=87600h"}
	a.runner = newRunner(p, "nodes", flags, gateway.API{
		Nodes:    gateway.Resource[*v1.Node]{Store: a.nodes, Read: a.nodeRead, Write: a.nodeWritten, Remove: a.nodeDeleted},
		Services: gateway.Resource[*v1.Service]{Store: gateway.NewStore[*v1.Service]("Service")},
		Event:    a.eventRecorded,
	}, a.wakeAll)
	return a
}

// ask puts first the question that will probably settle the matter, since each costs cloud calls.
func (a *asker) ask(ctx context.Context, query providers.Query) providers.Result {
	q, err := a.begin(query.Node)
	if err != nil {
		return providers.Result{Err: err}
	}
	defer a.end(q)
	described := func() bool { return q.machine != nil }

	if query.Initialize || nodeinfo.ReadinessOf(query.Node).Ready {
		a.show(q, aboutMachine)
		if !a.await(ctx, q, firstPatience, described) {
			a.askState(ctx, q, aboutMachine|aboutState, described)
		}
	} else {
		a.askState(ctx, q, aboutState, described)
	}
	if settled := func() bool { return described() || q.state != providers.Unknown }; !a.holds(settled) {
		a.show(q, aboutMachine)
		a.await(ctx, q, lastPatience, settled)
	}
	if a.holds(described) {
		a.await(ctx, q, addressPatience, func() bool { return q.complete })
	}
	return a.resultOf(q)
}

// askState returns once the lifecycle controller has answered, or has made a whole pass in silence.
//
// The marker comes after the question, so any pass that reads it has seen the question too. Passes
// do not overlap, so the second read proves that the first of those passes is over.
func (a *asker) askState(ctx context.Context, q *question, about topic, described func() bool) {
	a.show(q, about)
	a.nodes.Put(markerNode(q.marker()))
	defer a.nodes.Delete(types.NamespacedName{Name: q.marker()})
	passes := 2
	if q.nameReused {
		passes++ // What came before the first read is not believed.
	}
	a.await(ctx, q, 0, func() bool { return described() || q.state != providers.Unknown || q.passes >= passes })
}

func (a *asker) show(q *question, about topic) { a.nodes.Put(questionNode(q.node, q.uid, about)) }

func (a *asker) begin(node *v1.Node) (*question, error) {
	if err := a.opts.AdmitScope(endpoint, a.scope); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open[node.Name] != nil {
		return nil, errAskedFor
	}
	a.asked++
	q := &question{node: node, uid: uuid.NewUUID(), number: a.asked, changed: notify.NewTrigger()}
	last, known := a.lastAsked.Get(node.Name)
	q.nameReused = known && last != node.UID
	a.lastAsked.Add(node.Name, node.UID)
	a.open[node.Name] = q
	a.open[q.marker()] = q
	return q, nil
}

func (a *asker) end(q *question) {
	a.nodes.Delete(gateway.NameOf(q.node))
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.open, q.node.Name)
	delete(a.open, q.marker())
}

func (a *asker) holds(condition func() bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return condition()
}

// await reports whether the condition has come to hold. It gives up when ctx ends, when
// the child has exited, and after patience unless that is zero. A child that starts is waited for.
func (a *asker) await(ctx context.Context, q *question, patience time.Duration, condition func() bool) bool {
	clock := a.opts.Clock
	since := clock.Now()
	for !a.holds(condition) {
		trouble := a.trouble()
		a.mu.Lock()
		if a.lastDescribed < q.number && a.lastDescribedAt.After(since) {
			since = a.lastDescribedAt
		}
		a.mu.Unlock()

		left := patience - clock.Since(since)
		switch {
		case errors.Is(trouble, errStarting), trouble == nil && patience == 0:
			since = clock.Now()
			left = time.Second
		case trouble != nil, left <= 0:
			return false
		}
		if !notify.Sleep(ctx, clock, left, q.changed) {
			return false
		}
	}
	return true
}

func (a *asker) wakeAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.open {
		q.changed.Send()
	}
}

func (a *asker) resultOf(q *question) providers.Result {
	trouble := a.trouble()
	a.mu.Lock()
	defer a.mu.Unlock()
	result := providers.Result{State: providers.Running}
	switch {
	case q.machine != nil:
		result.Machine = *q.machine
		if !q.complete {
			result.Machine.Incomplete = fmt.Errorf("the machine's addresses are missing: %w", errSilent)
		}
	case q.state == providers.NotFound:
		return providers.Result{State: providers.NotFound, Searched: []string{a.scope}}
	case q.state == providers.Stopped:
		result.Machine = providers.Machine{ProviderID: q.node.Spec.ProviderID, Incomplete: errors.New("the machine is stopped")}
	default:
		return providers.Result{Err: cmp.Or(trouble, errSilent)}
	}
	if result.Machine.ProviderID == "" {
		return providers.Result{Err: errors.New("the stock CCM has found the machine, but has given no providerID")}
	}
	if q.state == providers.Stopped {
		result.State = providers.Stopped
	}
	result.Machine.Scope = a.scope
	return result
}
