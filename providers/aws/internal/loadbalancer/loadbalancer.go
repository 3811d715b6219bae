// Package loadbalancer serves Services with Classic and Network load balancers.
//
// Package model computes the desired state from a Service. Packages classic and
// network read the actual state and apply the difference, with the help of subnets,
// targets and firewall. Package reconcile holds the state of one sync.
package loadbalancer

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/classic"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/firewall"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/network"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// balancer is a Service's load balancer of one kind, as it was just read.
type balancer interface {
	VPC() (vpc string, exists bool)
	Ensure(ctx context.Context, pool *targets.Pool) (hostname string, err error)
	UpdateTargets(ctx context.Context, pool *targets.Pool) error
	Delete(ctx context.Context) error
}

type manager struct {
	cloud     *cloud.Cloud
	settings  model.Settings
	instances *targets.Cache
	firewall  *firewall.Firewall
	tagCache  reconcile.TagCache
}

// New returns the load balancers of one shard. It does not use the network.
func New(connection *cloud.Cloud, cfg config.LoadBalancers, opts providers.Options) providers.LoadBalancers {
	instances := targets.NewCache(opts.Clock)
	return &manager{
		cloud:     connection,
		settings:  model.Settings{LoadBalancers: cfg, ClusterName: opts.ClusterName},
		instances: instances,
		firewall:  firewall.New(cfg, instances),
	}
}

func (m *manager) Validate(service *v1.Service) error {
	_, err := model.Parse(service, m.settings)
	return err
}

func (m *manager) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	if model.Declines(service) {
		return false, nil
	}
	run, err := m.start(ctx, service, nil)
	if err != nil {
		return false, err
	}
	b, _, err := m.locate(ctx, run)
	return err == nil && inVPC(b, run), err
}

// Ensure returns a status along with an error if the load balancer is up, and only
// a part of it failed or has to wait.
func (m *manager) Ensure(ctx context.Context, service *v1.Service, nodes providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	if err := m.Validate(service); err != nil {
		return nil, err
	}
	run, err := m.start(ctx, service, apply)
	if err != nil {
		return nil, err
	}
	b, kind, err := m.locate(ctx, run)
	if err != nil {
		return nil, err
	}
	vpc, exists := b.VPC()
	if exists && vpc != run.VPC {
		return nil, reconcile.InvalidServicef("load balancer %s is in %s, and this shard in %s", run.Want.Name, vpc, run.VPC)
	}
	pool, err := m.instances.Select(ctx, run, nodes)
	if err != nil {
		return nil, err
	}

	hostname, err := "", checkKind(run.Want, kind)
	if err == nil {
		hostname, err = b.Ensure(ctx, pool)
	}
	_, refused := errors.AsType[reconcile.InvalidServiceError](err)
	if refused && inVPC(b, run) {
		run.RecordError(b.UpdateTargets(ctx, pool))
	}
	if err != nil {
		return nil, run.Result(err)
	}
	status := &v1.LoadBalancerStatus{}
	if hostname != "" {
		status.Ingress = []v1.LoadBalancerIngress{{Hostname: hostname}}
	}
	return status, run.Result(nil)
}

func checkKind(want *model.LoadBalancer, kind model.Kind) error {
	if kind == want.Kind {
		return nil
	}
	fix := "remove it"
	if kind == model.Network {
		fix = `set it to "nlb"`
	}
	return reconcile.InvalidServicef("annotation %s: %s is a %s load balancer, which AWS cannot change: %s, or create the Service anew", model.AnnotationType, want.Name, kind, fix)
}

func (m *manager) UpdateTargets(ctx context.Context, service *v1.Service, nodes providers.Targets, apply providers.Apply) error {
	run, err := m.start(ctx, service, apply)
	if err != nil {
		return err
	}
	b, _, err := m.locate(ctx, run)
	if err != nil || !inVPC(b, run) {
		return err
	}
	// Nodes that have left need no lookup to be removed.
	pool, err := m.instances.Select(ctx, run, nodes)
	run.RecordError(err)
	return run.Result(b.UpdateTargets(ctx, pool))
}

// Delete deletes the load balancer of either kind, since the type annotation may have changed.
func (m *manager) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	run, err := m.start(ctx, service, apply)
	if err != nil {
		return err
	}
	deleted := false
	for _, kind := range []model.Kind{model.Classic, model.Network} {
		b, err := m.find(ctx, run, kind)
		if err != nil {
			return run.Result(err)
		}
		// If neither kind exists, package network still deletes leftover rules and groups.
		_, exists := b.VPC()
		leftovers := kind == model.Network && !exists && !deleted
		if !leftovers && !inVPC(b, run) {
			continue
		}
		if err := b.Delete(ctx); err != nil {
			return run.Result(err)
		}
		deleted = true
	}
	if err := run.Result(nil); err != nil || run.Dry() {
		return err
	}
	m.tagCache.Forget(run.Want.Name)
	return nil
}

func (m *manager) start(ctx context.Context, service *v1.Service, apply providers.Apply) (*reconcile.Run, error) {
	clients, err := m.cloud.Clients(ctx)
	if err != nil {
		return nil, err
	}
	run := &reconcile.Run{Clients: clients, TagCache: &m.tagCache, Apply: apply}
	run.Want, _ = model.Parse(service, m.settings) // Only Ensure needs a valid Service.
	run.VPC, err = clients.VPC(ctx)
	if err != nil {
		return nil, err
	}
	run.Cluster, err = clients.Cluster(ctx)
	return run, err
}

// locate returns the Service's existing load balancer of either kind, or else an
// absent one of the wanted kind.
func (m *manager) locate(ctx context.Context, run *reconcile.Run) (balancer, model.Kind, error) {
	wantedKind, otherKind := run.Want.Kind, model.Classic
	if wantedKind == model.Classic {
		otherKind = model.Network
	}
	wanted, err := m.find(ctx, run, wantedKind)
	if _, exists := wanted.VPC(); exists || err != nil {
		return wanted, wantedKind, err
	}
	other, err := m.find(ctx, run, otherKind)
	if _, exists := other.VPC(); exists {
		return other, otherKind, nil
	}
	return wanted, wantedKind, err
}

func (m *manager) find(ctx context.Context, run *reconcile.Run, kind model.Kind) (balancer, error) {
	if kind == model.Classic {
		return classic.Find(ctx, run, m.firewall)
	}
	return network.Find(ctx, run, m.firewall)
}

// inVPC reports whether the load balancer exists in this shard's VPC. One in another
// VPC belongs to another shard of the same account and region.
func inVPC(b balancer, run *reconcile.Run) bool {
	vpc, exists := b.VPC()
	return exists && vpc == run.VPC
}
