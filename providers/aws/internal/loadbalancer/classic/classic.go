// Package classic reconciles Classic load balancers.
package classic

import (
	"context"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"k8s.io/apimachinery/pkg/util/sets"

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
	actual, exists, err := reconcile.Named(run.Classics(ctx, run.Want.Name))
	return &Balancer{run: run, firewall: fw, name: &run.Want.Name, title: "Classic load balancer " + run.Want.Name, exists: exists, actual: actual}, err
}

// VPC returns the load balancer's VPC, if it exists.
func (b *Balancer) VPC() (vpc string, exists bool) { return aws.ToString(b.actual.VPCId), b.exists }

// Ensure makes the load balancer match the Service, and returns its host name.
func (b *Balancer) Ensure(ctx context.Context, pool *targets.Pool) (string, error) {
	if b.exists {
		if err := b.run.CheckScheme(aws.ToString(b.actual.Scheme)); err != nil {
			return "", err
		}
	}
	all, err := subnets.List(ctx, b.run)
	if err != nil {
		return "", err
	}
	chosen, err := all.Choose(ctx, b.run)
	if err != nil {
		return "", err
	}
	front, err := b.firewall.Read(ctx, b.run, model.Classic, b.actual.SecurityGroups)
	if err != nil {
		return "", err
	}
	if err := front.Ensure(ctx, b.exists); err != nil {
		return "", err
	}

	if b.exists {
		err = b.update(ctx, planSubnets(all, b.actual.Subnets, chosen))
	} else {
		err = b.create(ctx, chosen, front)
	}
	if err != nil {
		return "", err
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
		return "", err
	}
	front.DeleteObsolete(ctx)
	return aws.ToString(b.actual.DNSName), nil
}

// UpdateTargets changes the instances of a load balancer that exists, and their rules.
func (b *Balancer) UpdateTargets(ctx context.Context, pool *targets.Pool) error {
	front := b.firewall.Attached(b.run, model.Classic, b.actual.SecurityGroups)
	return front.AllowIngress(ctx, firewall.Access{Destinations: b.syncInstances(ctx, pool)})
}

// Delete removes a load balancer that exists, its rules and its own group.
func (b *Balancer) Delete(ctx context.Context) error {
	front, err := b.firewall.Read(ctx, b.run, model.Classic, b.actual.SecurityGroups)
	if err != nil {
		return err
	}
	return front.Delete(ctx, nil, func() error {
		return b.run.Remove("delete "+b.title, func() error {
			_, err := b.run.ELB.DeleteLoadBalancer(ctx, &elb.DeleteLoadBalancerInput{LoadBalancerName: b.name})
			return err
		})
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
			b.run.TagCache.SetTags(want.Name, tags)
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

// syncTags adds the annotated tags. If the IAM policy denies reading tags, it
// compares with those that this process wrote last.
func (b *Balancer) syncTags(ctx context.Context) error {
	want, tagCache := b.run.Want, b.run.TagCache
	if len(want.ExtraTags) == 0 {
		return nil
	}
	tags := want.Tags(b.run.Cluster.Tags())
	maps.DeleteFunc(tags, func(key, _ string) bool { return !sets.KeySet(want.ExtraTags).Has(key) })

	have := map[string]string{}
	read, err := tagCache.ReadTags(func() error {
		out, err := b.run.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{LoadBalancerNames: []string{want.Name}})
		if err != nil {
			return err
		}
		for _, description := range out.TagDescriptions {
			for _, tag := range description.Tags {
				have[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
			}
		}
		return nil
	})
	if !read {
		have = tagCache.Tags(want.Name)
	}
	if err != nil || len(reconcile.Missing(tags, have)) == 0 {
		return err
	}
	return b.run.Change("tag "+b.title, func() error {
		_, err := b.run.ELB.AddTags(ctx, &elb.AddTagsInput{LoadBalancerNames: []string{want.Name}, Tags: sdkTags(tags)})
		if err == nil {
			tagCache.SetTags(want.Name, tags)
		}
		return err
	})
}

func sdkTags(tags map[string]string) []types.Tag {
	return reconcile.Pairs(tags, func(key, value *string) types.Tag { return types.Tag{Key: key, Value: value} })
}
