// Package snapshot builds the Leases, Nodes and Services that shards leave in a cluster, as
// they are at one fixed time. It serves tests of code that only reads them.
package snapshot

import (
	"cmp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// Namespace is where the Leases are, unless a test says otherwise.
const Namespace = metav1.NamespaceSystem

const leaseDuration = 15 * time.Second

// Now returns the time of every snapshot.
func Now() time.Time { return time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC) }

// Types returns the provider types "acme" and "zeta". Their providerIDs are TYPE://ID.
func Types() map[string]providers.Type {
	return map[string]providers.Type{"acme": providertest.NewCloud("acme").Type(), "zeta": providertest.NewCloud("zeta").Type()}
}

// Shard describes a shard's Lease. With only a name, the shard is held and healthy.
type Shard struct {
	Name sharding.Name
	// Scope defaults to one of the shard's own.
	Scope    string
	Selector labels.Set
	Static   bool
	// PodCIDRs is the shard's --pod-cidr.
	PodCIDRs []string
	// ExpiredFor is how long ago the Lease ran out, if it has.
	ExpiredFor time.Duration
	// Health defaults to one healthy endpoint, and to the default flags.
	Health shardstatus.Health
}

// Lease builds the object.
func (s Shard) Lease() *coordinationv1.Lease {
	lease := HeldLease(Namespace, s.Name.Lease(), "host-"+string(s.Name)+"_1")
	if s.ExpiredFor > 0 {
		lease.Spec.RenewTime.Time = Now().Add(-s.ExpiredFor - leaseDuration)
	}
	sharding.ShardStatus{
		Schemes:  []string{s.Name.Type()},
		Scopes:   sharding.Scopes{"api": cmp.Or(s.Scope, scopeOf(s.Name))},
		Selector: s.Selector.AsSelector(),
		Static:   s.Static,
		PodCIDRs: nodeinfo.ParseCIDRs(s.PodCIDRs),
	}.Write(lease.Annotations)

	health := s.Health
	if health.Endpoints == nil {
		health.Endpoints = map[string]shardstatus.EndpointHealth{"api": {State: shardstatus.EndpointHealthy}}
	}
	if health.ControllerConfig.Controllers == nil {
		health.ControllerConfig = shardstatus.ControllerConfig{
			Controllers:   []shardstatus.Controller{shardstatus.NodeController, shardstatus.LifecycleController},
			NodeDeletion:  true,
			NotFoundGrace: metav1.Duration{Duration: 2 * time.Minute},
			NotFoundLimit: "20%",
		}
	}
	health.Write(lease.Annotations)
	return lease
}

func scopeOf(shard sharding.Name) string { return "account/" + string(shard) }

// HeldLease returns a Lease of any program, taken 30 minutes ago and renewed 2 s ago.
func HeldLease(namespace, name, holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &holder,
			AcquireTime:          &metav1.MicroTime{Time: Now().Add(-30 * time.Minute)},
			RenewTime:            &metav1.MicroTime{Time: Now().Add(-2 * time.Second)},
			LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
		},
	}
}

// Leases builds the Lease of each shard.
func Leases(shards ...Shard) []*coordinationv1.Lease {
	var leases []*coordinationv1.Lease
	for _, shard := range shards {
		leases = append(leases, shard.Lease())
	}
	return leases
}

// Node builds a Node that registered an hour ago, and applies the edits to it.
func Node(spec cluster.NodeSpec, edits ...func(*v1.Node)) *v1.Node {
	node := spec.Node()
	Aged(time.Hour)(node)
	for _, edit := range edits {
		edit(node)
	}
	return node
}

// Aged sets how long ago a Node registered. Its conditions have not changed since.
func Aged(age time.Duration) func(*v1.Node) {
	return func(node *v1.Node) {
		node.CreationTimestamp = metav1.NewTime(Now().Add(-age))
		for i := range node.Status.Conditions {
			node.Status.Conditions[i].LastTransitionTime = node.CreationTimestamp
		}
	}
}

// OwnedBy writes a shard's owner record, with the shard's default scope.
func OwnedBy(shard sharding.Name) func(*v1.Node) {
	return func(node *v1.Node) { sharding.SetOwner(node, sharding.NodeOwner{Shard: shard, Scope: scopeOf(shard)}) }
}

// Stopped adds the taint of a Node whose machine is stopped.
func Stopped(node *v1.Node) {
	node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: cloudapi.TaintNodeShutdown, Effect: v1.TaintEffectNoSchedule})
}

// Missing marks a Node's machine as missing for a minute. It must follow OwnedBy.
func Missing(node *v1.Node) {
	node.Annotations[sharding.MissingSinceAnnotation] = Now().Add(-time.Minute).Format(time.RFC3339)
}

// Networking returns the Health of a shard that also runs the route and service controllers.
func Networking(problems ...shardstatus.Problem) shardstatus.Health {
	return shardstatus.Health{Problems: problems, ControllerConfig: shardstatus.ControllerConfig{
		Controllers: []shardstatus.Controller{
			shardstatus.NodeController, shardstatus.LifecycleController, shardstatus.RouteController, shardstatus.ServiceController,
		},
	}}
}

// Problem returns a problem with one object, which began an hour ago.
func Problem(controller shardstatus.Controller, reason, object, message string) shardstatus.Problem {
	objects := []shardstatus.ProblemObject{{Name: object, Message: message, Since: Now().Add(-time.Hour)}}
	return shardstatus.Problem{Controller: controller, Reason: reason, Count: 1, Objects: objects}
}

// Service builds a Service of type LoadBalancer in the namespace "shop", made an hour
// ago. If owner is not empty, that shard has given it an address.
func Service(name string, owner sharding.Name, edits ...func(*v1.Service)) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, CreationTimestamp: metav1.NewTime(Now().Add(-time.Hour))},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
	}
	if owner != "" {
		serviceowner.SetOwner(service, owner)
		service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}
	}
	for _, edit := range edits {
		edit(service)
	}
	return service
}

// Requesting annotates a Service for a shard.
func Requesting(shard sharding.Name) func(*v1.Service) {
	return func(service *v1.Service) { service.Annotations = map[string]string{sharding.ShardKey: string(shard)} }
}

// Deleted marks a Service as deleted ten minutes ago.
func Deleted(service *v1.Service) {
	service.DeletionTimestamp = new(metav1.NewTime(Now().Add(-10 * time.Minute)))
}
