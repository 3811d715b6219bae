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
	// wanted should be targets. Those in doubt stay if they are.
	wanted, doubtful sets.Set[string]
	// late should be targets as soon as EC2 shows them running.
	late sets.Set[string]
}

// Select looks the Nodes up. Its Pool is safe to use even with an error: it
// leaves the instances that could not be read as they are.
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
	p := &Pool{instances: instances, wanted: sets.New[string](), doubtful: sets.New(undecided...), late: sets.New[string]()}
	for _, id := range owned {
		instance := instances[id]
		switch {
		case instance.State == "":
			p.doubtful.Insert(id)
			if instance.Lagging {
				p.late.Insert(id)
			}
		case instance.ClusterTagged && (instance.VPC == vpc || instance.VPC == ""):
			p.wanted.Insert(id)
			if instance.State == types.InstanceStateNamePending {
				p.late.Insert(id)
			}
		}
	}
	return p
}

// Diff returns the instances to add to the present targets, and to remove from
// them. Those in doubt are added only if inherited from a target group that is
// being replaced.
func (p *Pool) Diff(kind model.Kind, present, inherited sets.Set[string]) (add, remove []string) {
	add = sets.List(p.wanted.Union(p.doubtful.Intersection(inherited)).Difference(present))
	add = slices.DeleteFunc(add, func(id string) bool { return !accepts(kind, p.instances[id].State) })
	return add, sets.List(present.Difference(p.wanted).Difference(p.doubtful))
}

// accepts reports whether registering an instance in this state can succeed.
func accepts(kind model.Kind, state types.InstanceStateName) bool {
	if kind == model.Network {
		return state == "" || state == types.InstanceStateNameRunning
	}
	return state != types.InstanceStateNameShuttingDown && state != types.InstanceStateNameTerminated
}

// Awaited returns a RetryError if an instance that is not yet a target soon can be.
func (p *Pool) Awaited(kind model.Kind, present sets.Set[string]) error {
	late := slices.DeleteFunc(sets.List(p.late.Difference(present)), func(id string) bool {
		return p.wanted.Has(id) && accepts(kind, p.instances[id].State)
	})
	if len(late) == 0 {
		return nil
	}
	return api.NewRetryError("waiting for EC2 to show as running: "+reconcile.Some(late), reconcile.RetryDelay)
}

// Reach holds the instances that a load balancer must be able to reach.
type Reach struct {
	Instances []Instance
	// Incomplete is true if it also has targets of which nothing is known.
	Incomplete bool
}

// Reach returns the Reach of a load balancer that had these targets.
func (p *Pool) Reach(present sets.Set[string]) Reach {
	var reach Reach
	for _, id := range sets.List(p.wanted.Union(p.doubtful.Intersection(present))) {
		if instance := p.instances[id]; instance.State == "" {
			reach.Incomplete = true
		} else {
			reach.Instances = append(reach.Instances, instance)
		}
	}
	return reach
}

// Register adds targets in batches. AWS fails a whole call for one instance that
// it will not take, such as one that has just stopped, so such a batch is halved
// until the rest are in. The refused ones are left for a retry.
func Register(run *reconcile.Run, where string, ids []string, register func(ids []string) error) error {
	var refused []string
	var reason error
	var try func(ids []string) error
	try = func(ids []string) error {
		err := register(ids)
		if code := cloud.Code(err); code != "InvalidTarget" && code != "InvalidInstance" {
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
		if err := run.Change("register "+reconcile.Some(batch)+" with "+where, func() error { return try(batch) }); err != nil {
			return err
		}
	}
	if len(refused) > 0 {
		run.Postpone(api.NewRetryError(where+" refuses "+reconcile.Some(refused)+": "+reason.Error(), settledLifetime))
	}
	return nil
}
