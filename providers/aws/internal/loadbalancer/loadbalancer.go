// Package loadbalancer serves Services with Classic and Network load balancers.
//
// Package model computes the desired state from a Service. Packages classic and
// network read the actual state and apply the difference, with the help of subnets,
// targets and firewall. Package reconcile holds the state of one sync.
package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/classic"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/firewall"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/network"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// balancer is a Service's load balancer of one kind, as it was just read.
type balancer interface {
	VPC() (vpc string, exists bool)
	Hostname() string
	SecurityGroups() []string
	Tags(ctx context.Context) (map[string]string, error)
	Ensure(ctx context.Context, pool *targets.Pool) error
	UpdateTargets(ctx context.Context, pool *targets.Pool) error
}

type manager struct {
	cloud      *cloud.Cloud
	settings   model.Settings
	clusterUID func(context.Context) (string, error)
	instances  *targets.Cache
	firewall   *firewall.Firewall
	memory     reconcile.Memory
	listings   cloudapi.SharedListings
	deleted    deletedServices
}

var (
	_ providers.Inventory     = (*manager)(nil)
	_ providers.NodeLabelUser = (*manager)(nil)
)

// New returns the load balancers of one shard. It does not use the network.
func New(connection *cloud.Cloud, cfg config.LoadBalancers, opts providers.Options) providers.LoadBalancers {
	instances := targets.NewCache(opts.Clock)
	return &manager{
		cloud:      connection,
		settings:   model.Settings{LoadBalancers: cfg, ClusterName: opts.ClusterName},
		clusterUID: opts.ClusterID,
		instances:  instances,
		firewall:   firewall.New(cfg, instances),
		deleted:    deletedServices{clock: opts.Clock, at: map[model.Identity]time.Time{}},
	}
}

func (m *manager) Validate(service *v1.Service) error {
	_, err := model.Parse(service, m.settings)
	return err
}

func (m *manager) NodeLabels(service *v1.Service) []string {
	want, _ := model.Parse(service, m.settings) // The selector is read from an invalid Service too.
	return slices.Sorted(maps.Keys(want.NodeLabels))
}

func (m *manager) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	run, err := m.start(ctx, service, nil)
	if err != nil {
		return false, err
	}
	b, _, err := m.locate(ctx, run)
	if errors.Is(err, reconcile.ErrAnotherCluster) {
		return false, nil
	}
	return err == nil && inVPC(b, run), err
}

// Ensure returns a status along with an error if the load balancer is up, and only
// a part of it failed, has to wait, or is not as the Service asks.
func (m *manager) Ensure(ctx context.Context, service *v1.Service, nodes providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	if err := m.Validate(service); err != nil {
		return nil, err
	}
	return m.listings.Ensure(ctx, service, apply, func(ctx context.Context, apply, applyTargets providers.Apply) (*v1.LoadBalancerStatus, error) {
		run, err := m.start(ctx, service, apply)
		if err != nil {
			return nil, err
		}
		run.ApplyTargets = applyTargets
		return m.ensure(ctx, run, service, nodes)
	})
}

func (m *manager) ensure(ctx context.Context, run *reconcile.Run, service *v1.Service, nodes providers.Targets) (*v1.LoadBalancerStatus, error) {
	b, kind, err := m.locate(ctx, run)
	if err != nil {
		return nil, err
	}
	vpc, exists := b.VPC()
	if exists && vpc != run.VPC {
		return nil, reconcile.InvalidServicef("load balancer %s is in %s, and this shard in %s", run.Want.Name, vpc, run.VPC)
	}

	err = checkKind(run.Want, kind)
	if asClassic, ok := model.ParseAsClassic(service, m.settings); ok && kind == model.Classic {
		run.RecordError(err)
		asClassic.Identity = run.Want.Identity
		run.Want, err = asClassic, nil
	}
	pool := m.instances.Select(ctx, run, nodes)
	if err == nil {
		err = b.Ensure(ctx, pool)
	}
	_, refused := errors.AsType[reconcile.InvalidServiceError](err)
	if refused && exists {
		run.RecordError(b.UpdateTargets(ctx, pool))
	} else if err != nil {
		return nil, run.Result(err)
	}

	status := &v1.LoadBalancerStatus{}
	if b.Hostname() != "" {
		status.Ingress = []v1.LoadBalancerIngress{{Hostname: b.Hostname()}}
	}
	run.RecordError(err)
	return status, run.Result(errors.Join(run.Want.Warnings...))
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

// UpdateTargets registers and deregisters on the word of shared listings, as doing either
// twice is harmless. The firewall reads the security groups again before it changes one.
func (m *manager) UpdateTargets(ctx context.Context, service *v1.Service, nodes providers.Targets, apply providers.Apply) error {
	ctx = m.listings.Join(ctx, service)
	defer m.listings.Done(service)
	run, err := m.start(ctx, service, apply)
	if err != nil {
		return err
	}
	b, _, err := m.locate(ctx, run)
	if err != nil || !inVPC(b, run) {
		return err
	}
	return run.Result(b.UpdateTargets(ctx, m.instances.Select(ctx, run, nodes)))
}

// connect returns a Run that is about no Service yet.
func (m *manager) connect(ctx context.Context) (*reconcile.Run, error) {
	clients, err := m.cloud.Clients(ctx)
	if err != nil {
		return nil, err
	}
	run := &reconcile.Run{Clients: clients, Memory: &m.memory, Want: &model.LoadBalancer{}, Needs: sets.New[model.Kind]()}
	run.VPC, err = clients.VPC(ctx)
	if err != nil {
		return nil, err
	}
	run.Cluster, err = clients.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	run.Want.ClusterUID, err = m.clusterUID(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's ID: %w", err)
	}
	return run, nil
}

func (m *manager) start(ctx context.Context, service *v1.Service, apply providers.Apply) (*reconcile.Run, error) {
	if service.UID == "" {
		return nil, errors.New("the Service has no UID, from which its load balancer's name derives")
	}
	run, err := m.connect(ctx)
	if err != nil {
		return nil, err
	}
	want, _ := model.Parse(service, m.settings) // Only Ensure needs a valid Service.
	want.ClusterUID = run.Want.ClusterUID
	run.Want = want
	run.Apply = apply
	run.ApplyTargets = apply

	if want.Kind == model.Network || service.Spec.Type == v1.ServiceTypeLoadBalancer && !model.Declines(service) {
		run.Needs.Insert(want.Kind)
	}
	kind, published := publishedKind(service, want.Name)
	if published {
		run.Needs.Insert(kind)
	}
	return run, nil
}

// publishedKind returns the kind of the load balancer with this name, if the Service's
// status shows it. The region comes before ".elb." only in a Classic one's host name.
func publishedKind(service *v1.Service, name string) (model.Kind, bool) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		switch {
		case !strings.Contains(ingress.Hostname, name):
		case strings.Contains(ingress.Hostname, ".elb.amazonaws."):
			return model.Classic, true
		default:
			return model.Network, true
		}
	}
	return "", false
}

// locate returns the Service's existing load balancer of either kind, or else an
// absent one of the wanted kind.
func (m *manager) locate(ctx context.Context, run *reconcile.Run) (balancer, model.Kind, error) {
	wantedKind, otherKind := run.Want.Kind, model.Classic
	if wantedKind == model.Classic {
		otherKind = model.Network
	}
	wanted, err := m.find(ctx, run, wantedKind)
	if err != nil {
		return nil, "", err
	}
	if _, exists := wanted.VPC(); exists {
		return wanted, wantedKind, m.checkOwner(ctx, run, wanted, wantedKind)
	}
	other, err := m.find(ctx, run, otherKind)
	if _, exists := other.VPC(); exists {
		return other, otherKind, m.checkOwner(ctx, run, other, otherKind)
	}
	return wanted, wantedKind, err
}

// checkOwner returns an error that wraps ErrAnotherCluster if the load balancer has
// another cluster's ID. Where its tags may not be read, its own security group tells.
func (m *manager) checkOwner(ctx context.Context, run *reconcile.Run, b balancer, kind model.Kind) error {
	name := run.Want.Name
	if !inVPC(b, run) || run.Want.ClusterUID == "" || m.memory.Notes(name).Owned {
		return nil
	}
	tags, err := b.Tags(ctx)
	switch {
	case err != nil:
	case tags == nil && len(b.SecurityGroups()) > 0:
		_, err = m.firewall.Read(ctx, run, kind, b.SecurityGroups())
	default:
		err = run.CheckCluster("load balancer "+name, tags)
	}
	if err == nil {
		m.memory.Note(name, func(n *reconcile.Notes) { n.Owned = true })
	}
	return err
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
