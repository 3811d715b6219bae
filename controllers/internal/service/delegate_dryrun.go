package service

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/providers"
)

// NewDryRunDelegate returns a Delegate that runs nothing, and prints what it is asked for.
func NewDryRunDelegate(ctx context.Context, applier dryrun.Applier) providers.NewDelegate {
	return func(providers.DelegateHooks) providers.Delegate {
		var printed sync.Map
		return dryRunDelegate(func(service *v1.Service, description string) error {
			if last, _ := printed.Swap(service.UID, description); last == description {
				return nil
			}
			return applier(ctx, "service/"+keyOf(service), description, nil)
		})
	}
}

type dryRunDelegate func(service *v1.Service, description string) error

func (d dryRunDelegate) Serve(service *v1.Service) error {
	return d(service, "have the stock CCM ensure the load balancer")
}

func (d dryRunDelegate) Delete(service *v1.Service) error {
	return d(service, "have the stock CCM delete the load balancer")
}

func (dryRunDelegate) Run(context.Context)         {}
func (dryRunDelegate) SetNodes([]*v1.Node)         {}
func (dryRunDelegate) Spare(*v1.Service)           {}
func (dryRunDelegate) Forget(types.NamespacedName) {}
