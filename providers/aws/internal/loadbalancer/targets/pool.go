package targets

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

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
	cache *Cache
	run   *reconcile.Run
	zones map[string]string

	instances map[string]Instance
	// wanted should be targets. undecided are neither added nor removed.
	wanted, undecided sets.Set[string]
	// pending should be targets as soon as EC2 shows them running.
	pending sets.Set[string]
	// unfit are the undecided ones that lack the cluster's tag or are in another VPC.
	unfit sets.Set[string]

	// unselected belong to Nodes that the Service's label selector leaves out.
	unselected sets.Set[string]
	// unidentified are the undecided Nodes that have no providerID.
	unidentified []*v1.Node
}

// Select looks up the Nodes' instances, and records an error in run. The instances
// that could not be read are undecided.
func (c *Cache) Select(ctx context.Context, run *reconcile.Run, nodes providers.Targets) *Pool {
	p := &Pool{cache: c, run: run, zones: map[string]string{}, unselected: sets.New[string]()}
	var owned, undecided []string
	for _, node := range nodes.Owned {
		switch {
		case !providerid.IsInstance(node.ID):
		case run.Want.BadNodeLabels:
			undecided = append(undecided, node.ID)
		case run.Want.Selects(node.Node.Labels):
			owned = append(owned, node.ID)
		default:
			p.unselected.Insert(node.ID)
		}
		p.zones[node.ID] = zoneOf(node.Node)
	}
	for _, node := range nodes.Undecided {
		if providerid.IsInstance(node.ID) {
			undecided = append(undecided, node.ID)
			p.zones[node.ID] = zoneOf(node.Node)
		} else if node.ID == "" {
			p.unidentified = append(p.unidentified, node.Node)
		}
	}

	instances, err := c.Lookup(ctx, run, slices.Concat(owned, undecided), p.zones)
	run.RecordError(err)
	p.classify(owned, undecided, instances, run.VPC)
	if len(p.unfit) > 0 {
		unfit := fmt.Errorf("%s cannot be registered: want instances in %s with the tag %s%s", reconcile.Summarize(sets.List(p.unfit)), run.VPC, cloud.ClusterTagPrefix, run.Cluster.ID)
		if len(p.wanted) == 0 {
			run.RecordError(unfit)
		} else {
			klog.FromContext(ctx).V(2).Info("Some Nodes get no traffic from the load balancer", "reason", unfit)
		}
	}
	return p
}

func zoneOf(node *v1.Node) string {
	id, _ := providerid.Parse(node.Spec.ProviderID) // One that cannot be read names no zone.
	return cmp.Or(id.Zone, node.Labels[v1.LabelTopologyZone])
}

func (p *Pool) classify(owned, undecided []string, instances map[string]Instance, vpc string) {
	p.instances, p.undecided = instances, sets.New(undecided...)
	p.wanted, p.pending, p.unfit = sets.New[string](), sets.New[string](), sets.New[string]()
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
		default:
			p.undecided.Insert(id)
			p.unfit.Insert(id)
		}
	}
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
