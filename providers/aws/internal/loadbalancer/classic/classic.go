// Package classic reconciles Classic load balancers.
package classic

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/firewall"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// Balancer is a Service's Classic load balancer, which need not exist.
type Balancer struct {
	run      *reconcile.Run
	firewall *firewall.Firewall

	name *string
	// title is its name in logs and dry-run plans.
	title  string
	exists bool
	actual types.LoadBalancerDescription
}

// Find reads the Service's load balancer.
func Find(ctx context.Context, run *reconcile.Run, fw *firewall.Firewall) (*Balancer, error) {
	actual, exists, err := run.FindClassic(ctx)
	return &Balancer{run: run, firewall: fw, name: &run.Want.Name, title: "Classic load balancer " + run.Want.Name, exists: exists, actual: actual}, err
}

// VPC returns the load balancer's VPC, if it exists.
func (b *Balancer) VPC() (vpc string, exists bool) { return aws.ToString(b.actual.VPCId), b.exists }

// Hostname returns the load balancer's DNS name, if it has one.
func (b *Balancer) Hostname() string { return aws.ToString(b.actual.DNSName) }

// SecurityGroups returns the IDs of the attached groups.
func (b *Balancer) SecurityGroups() []string { return b.actual.SecurityGroups }

// Tags returns the tags of a load balancer that exists, or nil if they may not be read.
func (b *Balancer) Tags(ctx context.Context) (map[string]string, error) {
	return b.run.LoadBalancerTags(ctx, *b.name, b.run.ClassicTags)
}

// Ensure makes the load balancer match the Service.
func (b *Balancer) Ensure(ctx context.Context, pool *targets.Pool) error {
	all, err := subnets.List(ctx, b.run)
	if err != nil {
		return err
	}
	chosen, err := b.chooseSubnets(ctx, all)
	if err != nil {
		return err
	}
	front, err := b.firewall.Read(ctx, b.run, model.Classic, b.actual.SecurityGroups)
	if err != nil {
		return err
	}
	if err := front.Ensure(ctx, b.exists); err != nil {
		return err
	}

	if b.exists {
		err = b.update(ctx, planSubnets(all, b.actual.Subnets, chosen))
	} else {
		err = b.create(ctx, chosen, front)
	}
	if err != nil {
		return err
	}
	// These errors are only recorded, so that a rejected setting does not block the
	// update of the targets.
	b.run.RecordError(b.syncProxyProtocol(ctx))
	b.run.RecordError(b.syncTLSPolicy(ctx))
	b.run.RecordError(b.syncAttributes(ctx))
	b.run.RecordError(b.syncHealthCheck(ctx))

	access := firewall.Access{Destinations: b.syncInstances(ctx, pool)}
	if b.exists && front.Changed() {
		access.Switch = func() error { return b.attachGroups(ctx, front) }
	}
	if err := front.AllowIngress(ctx, access); err != nil {
		return err
	}
	front.DeleteObsolete(ctx)
	return nil
}

// chooseSubnets leaves a load balancer where it is if the Service asks for the other
// scheme, since the subnets for that one would cut it off.
func (b *Balancer) chooseSubnets(ctx context.Context, all subnets.All) ([]string, error) {
	if !b.exists {
		return all.Choose(ctx, b.run)
	}
	var ports []int32
	for _, description := range b.actual.ListenerDescriptions {
		ports = append(ports, orZero(description.Listener).LoadBalancerPort)
	}
	matches, err := b.run.CheckScheme(aws.ToString(b.actual.Scheme), ports)
	if !matches {
		return b.actual.Subnets, err
	}
	return all.Choose(ctx, b.run)
}

// UpdateTargets changes the instances of a load balancer that exists, and their rules.
func (b *Balancer) UpdateTargets(ctx context.Context, pool *targets.Pool) error {
	front := b.firewall.Attached(b.run, model.Classic, b.actual.SecurityGroups)
	return front.AllowIngress(ctx, firewall.Access{Destinations: b.syncInstances(ctx, pool)})
}

// Remove deletes a load balancer that exists, and nothing else.
func (b *Balancer) Remove(ctx context.Context) error {
	return b.run.Remove("delete "+b.title, func() error {
		b.run.Memory.Note(*b.name, func(n *reconcile.Notes) { n.SecurityGroups = b.actual.SecurityGroups })
		_, err := b.run.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: b.name})
		return err
	})
}

func (b *Balancer) create(ctx context.Context, subnetIDs []string, front *firewall.Frontend) error {
	want := b.run.Want
	tags := want.Tags(b.run.Cluster.Tags())
	input := &elb.CreateLoadBalancerInput{LoadBalancerName: b.name, Listeners: sdkListeners(want.Listeners), Subnets: subnetIDs, SecurityGroups: front.IDs(), Tags: sdkTags(tags)}
	if want.Internal {
		input.Scheme = aws.String("internal")
	}
	return b.run.Change("create "+b.title+" in "+reconcile.Summarize(subnetIDs)+" with security groups "+front.String(), func() error {
		out, err := b.run.ELB.CreateLoadBalancer(ctx, input)
		if err == nil {
			b.actual.DNSName = out.DNSName
			b.run.Memory.Note(want.Name, func(n *reconcile.Notes) { n.Owned, n.Tags = true, tags })
		}
		return err
	})
}

func (b *Balancer) update(ctx context.Context, moves []subnetMove) error {
	for _, move := range moves {
		if err := b.moveSubnet(ctx, move); err != nil {
			return err
		}
	}
	b.run.RecordError(b.syncTags(ctx))
	return b.syncListeners(ctx)
}

func (b *Balancer) moveSubnet(ctx context.Context, move subnetMove) error {
	ids := []string{move.subnet}
	if move.attach {
		return b.run.Change("attach "+b.title+" to "+move.subnet, func() error {
			_, err := b.run.ELB.AttachLoadBalancerToSubnets(ctx, &elb.AttachLoadBalancerToSubnetsInput{LoadBalancerName: b.name, Subnets: ids})
			return err
		})
	}
	return b.run.Change("detach "+b.title+" from "+move.subnet, func() error {
		_, err := b.run.ELB.DetachLoadBalancerFromSubnets(ctx, &elb.DetachLoadBalancerFromSubnetsInput{LoadBalancerName: b.name, Subnets: ids})
		return err
	})
}

func (b *Balancer) attachGroups(ctx context.Context, front *firewall.Frontend) error {
	return b.run.Change("set the security groups of "+b.title+" to "+front.String(), func() error {
		_, err := b.run.ELB.ApplySecurityGroupsToLoadBalancer(ctx, &elb.ApplySecurityGroupsToLoadBalancerInput{LoadBalancerName: b.name, SecurityGroups: front.IDs()})
		return err
	})
}

func (b *Balancer) syncTags(ctx context.Context) error {
	read := func() (map[string]string, error) { return b.Tags(ctx) }
	return b.run.SyncTags(b.title, read, func(tags map[string]string) error {
		_, err := b.run.ELB.AddTags(ctx, &elb.AddTagsInput{LoadBalancerNames: []string{*b.name}, Tags: sdkTags(tags)})
		return err
	})
}

func sdkTags(tags map[string]string) []types.Tag {
	return reconcile.Pairs(tags, func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}
