package network

import (
	"context"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// Remains are a Network load balancer that is to be deleted, if it exists, and the
// Service's target groups.
type Remains struct {
	balancer *Balancer
	groups   []*group
}

// Remains reads what there is to delete.
func (b *Balancer) Remains(ctx context.Context) (Remains, error) {
	groups, err := b.readAllGroups(ctx)
	return Remains{balancer: b, groups: groups}, err
}

// HealthPorts returns the ports of the Nodes that the target groups check.
func (r Remains) HealthPorts() []int32 { return healthPorts(r.groups) }

// RemoveBalancer deletes the load balancer, which must exist, with its listeners.
func (r Remains) RemoveBalancer(ctx context.Context) error {
	b := r.balancer
	return b.run.Remove("delete "+b.title, func() error {
		b.recordDetached(r.groups)
		_, err := b.run.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: b.actual.LoadBalancerArn})
		return err
	})
}

// RemoveGroups deletes the target groups, and records any error in the Run.
func (r Remains) RemoveGroups(ctx context.Context) { r.balancer.deleteGroups(ctx, r.groups) }
