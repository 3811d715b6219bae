// Package loadbalancer serves Services with Classic and Network load balancers.
//
// Package model says what a Service asks for. Packages classic and network read
// what exists, work out the difference and apply it, with the help of subnets,
// targets and firewall. Package reconcile carries one call through all of them.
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
	memory    reconcile.Memory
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
	if vpc, exists := b.VPC(); exists && vpc != run.VPC {
		return nil, reconcile.Refusef("load balancer %s is in %s, and this shard in %s", run.Want.Name, vpc, run.VPC)
	}
	pool, err := m.instances.Select(ctx, run, nodes)
	if err != nil {
		return nil, err
	}

	hostname, err := "", checkKind(run.Want, kind)
	if err == nil {
		hostname, err = b.Ensure(ctx, pool)
	}
	if _, refused := errors.AsType[reconcile.Refusal](err); refused && inVPC(b, run) {
		run.Postpone(b.UpdateTargets(ctx, pool))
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
	mend := "remove it"
	if kind == model.Network {
		mend = `set it to "nlb"`
	}
	return reconcile.Refusef("annotation %s: %s is a %s load balancer, which AWS cannot change: %s, or create the Service anew", model.AnnotationType, want.Name, kind, mend)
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
	run.Postpone(err)
	return run.Result(b.UpdateTargets(ctx, pool))
}

// Delete looks for both kinds, since the annotation may have changed.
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
		// Where there is none of either kind, package network clears up what is left.
		_, exists := b.VPC()
		if sweep := kind == model.Network && !exists && !deleted; !sweep && !inVPC(b, run) {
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
	m.memory.Forget(run.Want.Name)
	return nil
}

func (m *manager) start(ctx context.Context, service *v1.Service, apply providers.Apply) (*reconcile.Run, error) {
	clients, err := m.cloud.Clients(ctx)
	if err != nil {
		return nil, err
	}
	run := &reconcile.Run{Clients: clients, Memory: &m.memory, Apply: apply}
	run.Want, _ = model.Parse(service, m.settings) // Only Ensure needs a valid Service.
	run.VPC, err = clients.VPC(ctx)
	if err != nil {
		return nil, err
	}
	run.Cluster, err = clients.Cluster(ctx)
	return run, err
}

// locate returns the load balancer that exists, or else the one that is wanted.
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

// inVPC is false for a load balancer of another shard in the same account and region.
func inVPC(b balancer, run *reconcile.Run) bool {
	vpc, exists := b.VPC()
	return exists && vpc == run.VPC
}
