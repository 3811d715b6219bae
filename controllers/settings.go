package controllers

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/controllers/lifecycle"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// Settings are the flags that reach a shard's controllers.
type Settings struct {
	// These say which controllers are enabled.
	Node, Lifecycle, Route, Service, Tagging bool

	NodeWorkers, LifecycleWorkers, ServiceWorkers int
	PollPeriod, RefreshPeriod                     time.Duration
	RouteResync, ServiceResync                    time.Duration
	Deletion                                      lifecycle.Policy
	ClusterCIDRs                                  []netip.Prefix

	// LocalSibling is true if this process runs another shard of the same type.
	LocalSibling bool
}

// Routes returns the backend's routes, if it offers them and they are enabled.
func (s Settings) Routes(backend providers.Backend) (providers.Routes, bool) {
	if provider, ok := backend.(providers.RouteProvider); ok && s.Route {
		return provider.Routes()
	}
	return nil, false
}

// LoadBalancers returns the backend's load balancers, if it offers them and they are enabled.
func (s Settings) LoadBalancers(backend providers.Backend) (providers.LoadBalancers, bool) {
	if provider, ok := backend.(providers.LoadBalancerProvider); ok && s.Service {
		return provider.LoadBalancers()
	}
	return nil, false
}

// Tagger returns the backend's Tagger, if it offers one and tagging is enabled.
func (s Settings) Tagger(backend providers.Backend) (providers.Tagger, bool) {
	if provider, ok := backend.(providers.TagProvider); ok && s.Tagging {
		return provider.Tagger()
	}
	return nil, false
}

// Duties returns what a holder with these Settings publishes. backend may be nil.
func (s Settings) Duties(backend providers.Backend) sharding.Duties {
	_, routes := s.Routes(backend)
	_, loadBalancers := s.LoadBalancers(backend)
	_, tagging := s.Tagger(backend)
	running := map[sharding.Controller]bool{
		sharding.NodeController:      s.Node,
		sharding.LifecycleController: s.Lifecycle,
		sharding.RouteController:     routes && len(s.ClusterCIDRs) > 0,
		sharding.ServiceController:   loadBalancers,
		sharding.TaggingController:   tagging,
	}
	maps.DeleteFunc(running, func(_ sharding.Controller, runs bool) bool { return !runs })
	return sharding.Duties{
		Controllers:   slices.Sorted(maps.Keys(running)),
		NodeDeletion:  s.Deletion.Delete,
		NotFoundGrace: metav1.Duration{Duration: s.Deletion.Grace},
		NotFoundLimit: s.Deletion.Limit.String(),
		SoleOwner:     s.Deletion.SoleOwner,
	}
}

// PolicyOf returns the policy behind published Duties, or the default one if there are none.
func PolicyOf(duties sharding.Duties) lifecycle.Policy {
	policy := lifecycle.Policy{Delete: duties.NodeDeletion, Grace: duties.NotFoundGrace.Duration, SoleOwner: duties.SoleOwner}
	if policy.Limit.Set(duties.NotFoundLimit) != nil {
		return lifecycle.DefaultPolicy()
	}
	return policy
}
