package network

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
)

// chooseSubnets returns the subnets of the existing load balancer, or chooses those of a new one.
func (b *Balancer) chooseSubnets(ctx context.Context, all subnets.All, p plan) ([]string, error) {
	if b.exists {
		b.checkPlacement(ctx, all)
		_, err := b.run.CheckScheme(string(b.actual.Scheme), p.listening())
		return b.subnetIDs(), err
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

// checkPlacement records an error for each annotation that is read at creation only,
// and now asks for something that the load balancer does not have.
func (b *Balancer) checkPlacement(ctx context.Context, all subnets.All) {
	check := func(annotation string, want, have []string) {
		if len(want) > 0 && !sets.New(want...).Equal(sets.New(have...)) {
			b.run.RecordError(fmt.Errorf("annotation %s has no effect: %s was created with [%s], so put that back, or create the Service anew",
				annotation, b.title, reconcile.Summarize(sets.List(sets.New(have...)))))
		}
	}
	want := b.run.Want
	if len(want.Subnets) > 0 {
		ids, err := all.Choose(ctx, b.run)
		b.run.RecordError(err)
		check(model.AnnotationSubnets, ids, b.subnetIDs())
	}

	var elastic, private []string
	for _, zone := range b.actual.AvailabilityZones {
		for _, address := range zone.LoadBalancerAddresses {
			if address.AllocationId != nil {
				elastic = append(elastic, *address.AllocationId)
			}
			if address.PrivateIPv4Address != nil {
				private = append(private, *address.PrivateIPv4Address)
			}
		}
	}
	check(model.AnnotationElasticIPs, want.ElasticIPs, elastic)
	check(model.AnnotationPrivateIPs, want.PrivateIPs, private)
}

func (b *Balancer) subnetIDs() []string {
	var ids []string
	for _, zone := range b.actual.AvailabilityZones {
		ids = append(ids, aws.ToString(zone.SubnetId))
	}
	return ids
}
