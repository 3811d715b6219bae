// Package network reconciles Network load balancers, with their listeners and target groups.
package network

import (
	"context"
	"errors"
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
	actual, exists, err := reconcile.Named(run.Networks(ctx, run.Want.Name))
	return &Balancer{run: run, firewall: fw, title: "Network load balancer " + run.Want.Name, exists: exists, actual: actual}, err
}

// VPC returns the load balancer's VPC, if it exists.
func (b *Balancer) VPC() (vpc string, exists bool) { return aws.ToString(b.actual.VpcId), b.exists }

// Ensure makes the load balancer match the Service, and returns its host name.
func (b *Balancer) Ensure(ctx context.Context, pool *targets.Pool) (string, error) {
	all, err := subnets.List(ctx, b.run)
	if err != nil {
		return "", err
	}
	subnetIDs, err := b.chooseSubnets(ctx, all)
	if err != nil {
		return "", err
	}
	p, err := b.readPlan(ctx)
	if err != nil {
		return "", err
	}
	front, err := b.firewall.Read(ctx, b.run, model.Network, b.actual.SecurityGroups)
	if err != nil {
		return "", err
	}
	if err := front.Ensure(ctx, b.exists); err != nil {
		return "", err
	}
	if !b.exists {
		err = b.create(ctx, subnetIDs, front)
	} else if front.Changed() {
		err = b.attachGroups(ctx, front)
	}
	if err != nil {
		return "", err
	}

	// This error is only recorded, so that a rejected setting does not block the update
	// of the targets.
	b.run.RecordError(b.syncAttributes(ctx))
	if err := b.syncPorts(ctx, p, pool); err != nil {
		return "", err
	}
	traffic := wantedTraffic(b.run.Want, all.CIDRs(subnetIDs))
	traffic.FormerHealthPorts = healthPorts(p.existing)
	if err := front.AllowIngress(ctx, firewall.Access{Destinations: pool.Destinations(p.present), Network: traffic}); err != nil {
		return "", err
	}
	b.deleteGroups(ctx, p.staleGroups)
	front.DeleteObsolete(ctx)
	return b.hostname(), nil
}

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
	return front.AllowIngress(ctx, firewall.Access{Destinations: pool.Destinations(present), Network: traffic})
}

// Delete removes the load balancer if it exists. It always removes what a load
// balancer of either kind can leave behind: rules, target groups and security
// groups.
func (b *Balancer) Delete(ctx context.Context) error {
	groups, err := b.readAllGroups(ctx)
	if err != nil {
		return err
	}
	front, err := b.firewall.Read(ctx, b.run, model.Network, b.actual.SecurityGroups)
	if err != nil {
		return err
	}
	err = front.Delete(ctx, healthPorts(groups), func() error {
		if !b.exists {
			return nil
		}
		return b.run.Remove("delete "+b.title, func() error {
			b.recordDetached(groups)
			_, err := b.run.ELBv2.DeleteLoadBalancer(ctx, &elbv2.DeleteLoadBalancerInput{LoadBalancerArn: b.actual.LoadBalancerArn})
			return err
		})
	})
	if err == nil {
		b.deleteGroups(ctx, groups)
	}
	return err
}

// chooseSubnets returns the subnets of the existing load balancer, or chooses those of a new one.
func (b *Balancer) chooseSubnets(ctx context.Context, all subnets.All) ([]string, error) {
	if b.exists {
		return b.subnetIDs(), b.run.CheckScheme(string(b.actual.Scheme))
	}
	ids, err := all.Choose(ctx, b.run)
	if err != nil {
		return nil, err
	}
	check := func(annotation string, entries []string) error {
		if len(entries) == 0 || len(entries) == len(ids) {
			return nil
		}
		return reconcile.InvalidServicef("annotation %s has %d entries: want %d, one for each of %s", annotation, len(entries), len(ids), reconcile.Summarize(ids))
	}
	return ids, errors.Join(check(model.AnnotationElasticIPs, b.run.Want.ElasticIPs), check(model.AnnotationPrivateIPs, b.run.Want.PrivateIPs))
}

func (b *Balancer) subnetIDs() []string {
	var ids []string
	for _, zone := range b.actual.AvailabilityZones {
		ids = append(ids, aws.ToString(zone.SubnetId))
	}
	return ids
}

// hostname is empty unless the load balancer serves traffic or is about to.
func (b *Balancer) hostname() string {
	state := b.actual.State
	switch {
	case state == nil || state.Code == types.LoadBalancerStateEnumActive || state.Code == types.LoadBalancerStateEnumProvisioning:
		return aws.ToString(b.actual.DNSName)
	case state.Code == types.LoadBalancerStateEnumActiveImpaired:
		// It still routes traffic. Withdrawing the name would take DNS records down.
		return aws.ToString(b.actual.DNSName)
	default:
		b.run.RecordError(fmt.Errorf("%s is in state %s: %s", b.title, state.Code, aws.ToString(state.Reason)))
		return ""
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

func (b *Balancer) tags() []types.Tag {
	return reconcile.Pairs(b.run.Want.Tags(b.run.Cluster.Tags()), func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}

func (b *Balancer) attachGroups(ctx context.Context, front *firewall.Frontend) error {
	return b.run.Change("set the security groups of "+b.title+" to "+front.String(), func() error {
		_, err := b.run.ELBv2.SetSecurityGroups(ctx, &elbv2.SetSecurityGroupsInput{LoadBalancerArn: b.actual.LoadBalancerArn, SecurityGroups: front.IDs()})
		return err
	})
}
