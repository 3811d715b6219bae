package controllers

import (
	"errors"
	"net/netip"
	"time"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/providers"
)

// Settings are the command-line flags that reach a shard's controllers.
type Settings struct {
	// These say which controllers are enabled (--controllers).
	Node, Lifecycle, Route, Service, Tagging bool

	// These are the --concurrent-*-syncs flags.
	NodeWorkers, LifecycleWorkers, ServiceWorkers int

	// PollPeriod is how often to look up the machines of Nodes that are not
	// Ready, not initialised or missing (--node-monitor-period).
	PollPeriod time.Duration
	// RefreshPeriod is how often to look up all machines (--node-status-update-frequency).
	RefreshPeriod time.Duration
	// RouteResync is --route-reconciliation-period.
	RouteResync time.Duration
	// ServiceResync is --service-resync-period.
	ServiceResync time.Duration

	// NodeDeletion allows the deletion of Nodes (--node-deletion).
	NodeDeletion bool
	// NotFoundGrace is --not-found-grace.
	NotFoundGrace time.Duration
	// NotFoundLimit is --not-found-limit: a percentage such as "20%", or a count.
	NotFoundLimit string
	// SoleOwner is true if --sole-owner names the shard.
	SoleOwner bool
	// OutOfServiceTaint is true if --out-of-service-taint names the shard.
	OutOfServiceTaint bool

	// PodCIDRs is the shard's --pod-cidr. Without it, the shard gives out none.
	PodCIDRs []Pool

	// CloudAllocator is true if the cloud has a say in the podCIDRs, as the type's Allocator describes.
	CloudAllocator bool

	// ServiceCIDRs is --service-cluster-ip-range. No podCIDR of a pool overlaps it,
	// and its IP families are those of the podCIDRs that are copied from the cloud.
	ServiceCIDRs []netip.Prefix

	// ClusterCIDRs is --cluster-cidr. Routes are managed only inside these ranges.
	ClusterCIDRs []netip.Prefix

	// LocalSibling is true if this process runs another shard of the same type.
	LocalSibling bool
}

// Pool is a range from which Nodes get podCIDRs of one size.
type Pool struct {
	Range    netip.Prefix
	MaskSize int
}

// validate returns the deletion policy, or an error for values with which a
// controller would spin, do nothing, or delete Nodes without waiting.
func (s Settings) validate() (deletion.Policy, error) {
	limit, err := deletion.ParseLimit(s.NotFoundLimit)
	switch {
	case err != nil:
	case s.NodeWorkers <= 0, s.Lifecycle && s.LifecycleWorkers <= 0, s.Service && s.ServiceWorkers <= 0:
		err = errors.New("each controller needs at least one worker")
	case s.PollPeriod <= 0, s.RefreshPeriod <= 0, s.NotFoundGrace <= 0, s.Route && s.RouteResync <= 0, s.Service && s.ServiceResync <= 0:
		err = errors.New("the periods and the grace must be positive")
	}
	return deletion.Policy{
		Delete:            s.NodeDeletion,
		Grace:             s.NotFoundGrace,
		Limit:             limit,
		SoleOwner:         s.SoleOwner,
		OutOfServiceTaint: s.OutOfServiceTaint,
	}, err
}

// Routes returns the backend's routes, if it offers them and the route controller is enabled.
func (s Settings) Routes(backend providers.Backend) (providers.Routes, bool) {
	if provider, ok := backend.(providers.RouteProvider); ok && s.Route {
		return provider.Routes()
	}
	return nil, false
}

// LoadBalancers returns the backend's load balancers, if it offers them and the
// service controller is enabled.
func (s Settings) LoadBalancers(backend providers.Backend) (providers.LoadBalancers, bool) {
	if provider, ok := backend.(providers.LoadBalancerProvider); ok && s.Service {
		return provider.LoadBalancers()
	}
	return nil, false
}

// Tagger returns the backend's Tagger, if it offers one and the tagging controller is enabled.
func (s Settings) Tagger(backend providers.Backend) (providers.Tagger, bool) {
	if provider, ok := backend.(providers.TagProvider); ok && s.Tagging {
		return provider.Tagger()
	}
	return nil, false
}
