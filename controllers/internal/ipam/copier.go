package ipam

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/sharding"
)

// reasonStale is for a Node whose machine was made anew, with another range.
const reasonStale = "PodCIDRStale"

// Copier gives each Node the podCIDRs that the cloud delivers to its machine, such as
// GCE's alias IP ranges. The cloud keeps those apart, so it needs no pool and no reservation.
type Copier struct {
	Config
	queue *queue.Queue[string]
}

// NewCopier returns a Copier that is subscribed to the Observer and must be run.
func NewCopier(config Config) *Copier {
	c := &Copier{Config: config, queue: queue.New[string]("ipam_"+string(config.Observer.View().Name), "node", queue.DefaultBackoff())}
	config.Observer.Subscribe(c.queue.Add)
	return c
}

// Run works until ctx ends.
func (c *Copier) Run(ctx context.Context) { c.queue.Run(ctx, c.Workers, c.sync) }

func (c *Copier) sync(ctx context.Context, name string) error {
	status := c.Observer.Status(name)
	if status.Relation != sharding.Owned {
		c.Reporter.Clear(name)
		return nil
	}
	if !status.Observation.Found() {
		return nil
	}
	node, delivered := status.Node, status.Observation.Machine.PodCIDRs
	if len(node.Spec.PodCIDRs) > 0 {
		return c.reportDelivery(ctx, node, delivered)
	}
	podCIDRs, err := choose(delivered, c.ServiceCIDRs)
	if err != nil {
		c.Reporter.Fail(ctx, node, reasonNoPodCIDR, fmt.Sprintf("Shard %s gives the Node no podCIDR, because %v", c.Reporter.Shard, err))
		return nil
	}
	desired := node.DeepCopy()
	desired.Spec.PodCIDRs = strings.Split(nodeinfo.JoinCIDRs(podCIDRs), ",")
	desired.Spec.PodCIDR = desired.Spec.PodCIDRs[0]
	if desired, err = c.Nodes.Update(ctx, node, desired); err != nil {
		return c.Reporter.WriteFailed(ctx, node, err)
	}
	return c.reportDelivery(ctx, desired, delivered)
}

// choose returns a range for each IP family of the Services, in their order. The default is IPv4 alone.
func choose(delivered, serviceCIDRs []netip.Prefix) ([]netip.Prefix, error) {
	if len(serviceCIDRs) == 0 {
		serviceCIDRs = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	var chosen []netip.Prefix
	for _, services := range serviceCIDRs {
		i := slices.IndexFunc(delivered, func(prefix netip.Prefix) bool { return familyOf(prefix) == familyOf(services) })
		if i < 0 {
			return nil, fmt.Errorf("its machine has no %s range for pods", familyOf(services))
		}
		chosen = append(chosen, delivered[i])
	}
	return chosen, nil
}

// reportDelivery keeps the condition NetworkUnavailable true to the cloud, unless the route controller does.
func (c *Copier) reportDelivery(ctx context.Context, node *v1.Node, delivered []netip.Prefix) error {
	if c.Routes != nil {
		c.Reporter.Clear(node.Name)
		return nil
	}
	condition := v1.NodeCondition{
		Type:    v1.NodeNetworkUnavailable,
		Status:  v1.ConditionFalse,
		Reason:  "RouteCreated",
		Message: "The cloud delivers the Node's podCIDRs to its machine",
	}
	if slices.ContainsFunc(nodeinfo.PodCIDRs(node), func(podCIDR netip.Prefix) bool { return !slices.Contains(delivered, podCIDR) }) {
		condition.Status = v1.ConditionTrue
		condition.Reason = reasonStale
		condition.Message = fmt.Sprintf("The machine has the ranges %v, and a podCIDR cannot be edited. Delete the Node, and restart its kubelet", delivered)
		c.Reporter.Fail(ctx, node, reasonStale, condition.Message)
	} else {
		c.Reporter.Clear(node.Name)
	}
	return c.Reporter.WriteFailed(ctx, node, c.Nodes.SetCondition(ctx, node, condition, c.Clock.Now()))
}
