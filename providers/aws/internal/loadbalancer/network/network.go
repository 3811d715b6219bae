// Package network reconciles Network load balancers, with their listeners and target groups.
package network

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/firewall"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// Balancer is a Service's Network load balancer, which need not exist.
type Balancer struct {
	run      *reconcile.Run
	firewall *firewall.Firewall

	// title is its name in logs and dry-run plans.
	title  string
	exists bool
	actual types.LoadBalancer
}

// Find reads the Service's load balancer.
func Find(ctx context.Context, run *reconcile.Run, fw *firewall.Firewall) (*Balancer, error) {
	actual, exists, err := run.FindNetwork(ctx)
	if exists {
		run.Needs.Insert(model.Network)
	}
	return &Balancer{run: run, firewall: fw, title: "Network load balancer " + run.Want.Name, exists: exists, actual: actual}, err
}

// VPC returns the load balancer's VPC, if it exists.
func (b *Balancer) VPC() (vpc string, exists bool) { return aws.ToString(b.actual.VpcId), b.exists }

// SecurityGroups returns the IDs of the attached groups.
func (b *Balancer) SecurityGroups() []string { return b.actual.SecurityGroups }

// Tags returns the tags of a load balancer that exists, or nil if they may not be read.
func (b *Balancer) Tags(ctx context.Context) (map[string]string, error) {
	return b.run.LoadBalancerTags(ctx, aws.ToString(b.actual.LoadBalancerArn), b.run.NetworkTags)
}

// Ensure makes the load balancer match the Service.
func (b *Balancer) Ensure(ctx context.Context, pool *targets.Pool) error {
	all, err := subnets.List(ctx, b.run)
	if err != nil {
		return err
	}
	p, err := b.readPlan(ctx)
	if err != nil {
		return err
	}
	subnetIDs, err := b.chooseSubnets(ctx, all, p)
	if err != nil {
		return err
	}
	front, err := b.firewall.Read(ctx, b.run, model.Network, b.actual.SecurityGroups)
	if err != nil {
		return err
	}
	front.DualStack = b.dualStack()
	if err := front.Ensure(ctx, b.exists); err != nil {
		return err
	}
	if b.exists {
		b.run.RecordError(b.syncTags(ctx))
	} else if err := b.create(ctx, subnetIDs, front); err != nil {
		return err
	}

	// These errors are only recorded, so that they do not block the update of the targets.
	b.run.RecordError(b.stateError())
	b.run.RecordError(b.syncAttributes(ctx))
	if err := b.syncGroups(ctx, p, pool); err != nil {
		return err
	}
	traffic := wantedTraffic(b.run.Want, all.CIDRs(subnetIDs))
	traffic.FormerHealthPorts = healthPorts(p.existing)
	err = front.AllowIngress(ctx, firewall.Access{Destinations: pool.Destinations(p.present), Network: traffic, Switch: func() error {
		if b.exists && front.Changed() {
			if err := b.attachGroups(ctx, front); err != nil {
				return err
			}
		}
		return b.syncListeners(ctx, p)
	}})
	if err != nil {
		return err
	}
	b.deleteGroups(ctx, p.staleGroups)
	front.DeleteObsolete(ctx)
	return nil
}

func (b *Balancer) dualStack() bool { return b.actual.IpAddressType == types.IpAddressTypeDualstack }

// UpdateTargets updates the targets of an existing load balancer, and their rules.
// The ports come from its target groups, since the Service may be invalid.
func (b *Balancer) UpdateTargets(ctx context.Context, pool *targets.Pool) error {
	listed, err := b.run.TargetGroups(ctx, b.actual.LoadBalancerArn)
	if err != nil {
		return err
	}
	all, err := subnets.List(ctx, b.run)
	if err != nil {
		return err
	}
	groups := b.attached(listed)
	present, err := b.readMembers(ctx, groups)
	if err != nil {
		return err
	}
	pool.KeepUnidentified(ctx, present)
	traffic := &firewall.Traffic{SubnetCIDRs: all.CIDRs(b.subnetIDs()), TargetsOnly: true}
	for _, g := range groups {
		if g.ofInstances {
			b.run.RecordError(b.syncTargets(ctx, g, pool, nil))
			traffic.UDP = traffic.UDP || g.spec.Protocol == model.UDP
			traffic.NodePorts = append(traffic.NodePorts, g.spec.NodePort)
			traffic.HealthPorts = append(traffic.HealthPorts, g.healthPort())
		}
	}
	b.run.RecordError(pool.PendingError(model.Network, present))
	front := b.firewall.Attached(b.run, model.Network, b.actual.SecurityGroups)
	front.DualStack = b.dualStack()
	return front.AllowIngress(ctx, firewall.Access{Destinations: pool.Destinations(present), Network: traffic})
}

// Hostname is empty unless the load balancer serves traffic or is about to.
func (b *Balancer) Hostname() string {
	if b.stateError() != nil {
		return ""
	}
	return aws.ToString(b.actual.DNSName)
}

func (b *Balancer) stateError() error {
	state := b.actual.State
	if state == nil {
		return nil
	}
	switch state.Code {
	// An impaired one still routes traffic. Withdrawing its name would take DNS records down.
	case types.LoadBalancerStateEnumActive, types.LoadBalancerStateEnumProvisioning, types.LoadBalancerStateEnumActiveImpaired:
		return nil
	default:
		return fmt.Errorf("%s is in state %s: %s", b.title, state.Code, aws.ToString(state.Reason))
	}
}

func (b *Balancer) create(ctx context.Context, subnetIDs []string, front *firewall.Frontend) error {
	want := b.run.Want
	input := &elbv2.CreateLoadBalancerInput{Name: &want.Name, Type: types.LoadBalancerTypeEnumNetwork, SecurityGroups: front.IDs(), Tags: b.tags()}
	if want.Internal {
		input.Scheme = types.LoadBalancerSchemeEnumInternal
	}
	for i := range subnetIDs {
		mapping := types.SubnetMapping{SubnetId: &subnetIDs[i]}
		if len(want.ElasticIPs) > 0 {
			mapping.AllocationId = &want.ElasticIPs[i]
		}
		if len(want.PrivateIPs) > 0 {
			mapping.PrivateIPv4Address = &want.PrivateIPs[i]
		}
		input.SubnetMappings = append(input.SubnetMappings, mapping)
	}
	return b.run.Change("create "+b.title+" in "+reconcile.Summarize(subnetIDs), func() error {
		out, err := b.run.ELBv2.CreateLoadBalancer(ctx, input)
		if err != nil {
			return err
		}
		b.run.Memory.Note(want.Name, func(n *reconcile.Notes) { n.Owned, n.Tags = true, want.Tags(b.run.Cluster.Tags()) })
		b.actual, err = only(out.LoadBalancers)
		return err
	})
}

func only[T any](created []T) (one T, _ error) {
	if len(created) != 1 {
		return one, fmt.Errorf("garbled answer: it holds %d resources", len(created))
	}
	return created[0], nil
}

func (b *Balancer) tags() []types.Tag { return sdkTags(b.run.Want.Tags(b.run.Cluster.Tags())) }

func sdkTags(tags map[string]string) []types.Tag {
	return reconcile.Pairs(tags, func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}

func (b *Balancer) syncTags(ctx context.Context) error {
	read := func() (map[string]string, error) { return b.Tags(ctx) }
	return b.run.SyncTags(b.title, read, func(tags map[string]string) error {
		_, err := b.run.ELBv2.AddTags(ctx, &elbv2.AddTagsInput{ResourceArns: []string{aws.ToString(b.actual.LoadBalancerArn)}, Tags: sdkTags(tags)})
		return err
	})
}

func (b *Balancer) attachGroups(ctx context.Context, front *firewall.Frontend) error {
	return b.run.Change("set the security groups of "+b.title+" to "+front.String(), func() error {
		_, err := b.run.ELBv2.SetSecurityGroups(ctx, &elbv2.SetSecurityGroupsInput{LoadBalancerArn: b.actual.LoadBalancerArn, SecurityGroups: front.IDs()})
		return err
	})
}
