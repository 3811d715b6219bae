package targets

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// BatchSize is the most targets that one call names.
const BatchSize = 100

// Pool holds the instances that may be targets of one load balancer.
type Pool struct {
	instances map[string]Instance
	// wanted should be targets. undecided are neither added nor removed.
	wanted, undecided sets.Set[string]
	// pending should be targets as soon as EC2 shows them running.
	pending sets.Set[string]
}

// Select looks up the Nodes' instances. Its Pool is safe to use even with an error:
// the instances that could not be read are undecided.
func (c *Cache) Select(ctx context.Context, run *reconcile.Run, nodes providers.Targets) (*Pool, error) {
	var owned, undecided []string
	for _, node := range nodes.Owned {
		if providerid.IsInstance(node.ID) && run.Want.Selects(node.Node.Labels) {
			owned = append(owned, node.ID)
		}
	}
	for _, node := range nodes.Undecided {
		if providerid.IsInstance(node.ID) {
			undecided = append(undecided, node.ID)
		}
	}
	instances, err := c.Lookup(ctx, run, slices.Concat(owned, undecided))
	return newPool(owned, undecided, instances, run.VPC), err
}

func newPool(owned, undecided []string, instances map[string]Instance, vpc string) *Pool {
	p := &Pool{instances: instances, wanted: sets.New[string](), undecided: sets.New(undecided...), pending: sets.New[string]()}
	for _, id := range owned {
		instance := instances[id]
		switch {
		case instance.State == "":
			p.undecided.Insert(id)
			if instance.MayAppear {
				p.pending.Insert(id)
			}
		case instance.ClusterTagged && (instance.VPC == vpc || instance.VPC == ""):
			p.wanted.Insert(id)
			if instance.State == types.InstanceStateNamePending {
				p.pending.Insert(id)
			}
		}
	}
	return p
}

// Diff returns the instances to add to the present targets, and to remove from them.
// An undecided instance is added only if it is in inherited, the targets of a group
// that is being replaced.
func (p *Pool) Diff(kind model.Kind, present, inherited sets.Set[string]) (add, remove []string) {
	add = sets.List(p.wanted.Union(p.undecided.Intersection(inherited)).Difference(present))
	add = slices.DeleteFunc(add, func(id string) bool { return !accepts(kind, p.instances[id].State) })
	return add, sets.List(present.Difference(p.wanted).Difference(p.undecided))
}

// accepts reports whether registering an instance in this state can succeed.
func accepts(kind model.Kind, state types.InstanceStateName) bool {
	if kind == model.Network {
		return state == "" || state == types.InstanceStateNameRunning
	}
	return state != types.InstanceStateNameShuttingDown && state != types.InstanceStateNameTerminated
}

// PendingError returns a RetryError if an instance cannot be registered yet, but soon can be.
func (p *Pool) PendingError(kind model.Kind, present sets.Set[string]) error {
	pending := slices.DeleteFunc(sets.List(p.pending.Difference(present)), func(id string) bool {
		return p.wanted.Has(id) && accepts(kind, p.instances[id].State)
	})
	if len(pending) == 0 {
		return nil
	}
	return api.NewRetryError("waiting for EC2 to show as running: "+reconcile.Summarize(pending), reconcile.RetryDelay)
}

// Destinations are the instances that a load balancer must be able to reach.
type Destinations struct {
	Instances []Instance
	// Incomplete is true if it also has targets that could not be read.
	Incomplete bool
}

// Destinations returns the Destinations of a load balancer whose current targets are present.
func (p *Pool) Destinations(present sets.Set[string]) Destinations {
	var destinations Destinations
	for _, id := range sets.List(p.wanted.Union(p.undecided.Intersection(present))) {
		instance := p.instances[id]
		if instance.State == "" {
			destinations.Incomplete = true
		} else {
			destinations.Instances = append(destinations.Instances, instance)
		}
	}
	return destinations
}

// Register adds targets in batches. AWS fails a whole call for one invalid instance,
// such as one that has just stopped, so a failed batch is split until the valid ones
// are registered. The invalid ones are retried later.
func Register(run *reconcile.Run, where string, ids []string, register func(ids []string) error) error {
	var refused []string
	var reason error
	var try func(ids []string) error
	try = func(ids []string) error {
		err := register(ids)
		code := cloud.Code(err)
		if code != "InvalidTarget" && code != "InvalidInstance" {
			return err
		}
		if len(ids) == 1 {
			refused, reason = append(refused, ids[0]), cloud.Explain(err)
			return nil
		}
		if err := try(ids[:len(ids)/2]); err != nil {
			return err
		}
		return try(ids[len(ids)/2:])
	}
	for batch := range slices.Chunk(ids, BatchSize) {
		if err := run.Change("register "+reconcile.Summarize(batch)+" with "+where, func() error { return try(batch) }); err != nil {
			return err
		}
	}
	if len(refused) > 0 {
		run.RecordError(api.NewRetryError(where+" refuses "+reconcile.Summarize(refused)+": "+reason.Error(), readyTTL))
	}
	return nil
}
