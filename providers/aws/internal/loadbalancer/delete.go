package loadbalancer

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/classic"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/network"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// Delete looks for the parts of both kinds, since the annotations may have changed.
// It needs only the Service's name and UID.
func (m *manager) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	defer m.listings.Done(service)
	run, err := m.start(ctx, service, apply)
	if err != nil {
		return err
	}
	err = run.Result(m.deleteAll(ctx, run, service))
	if errors.Is(err, reconcile.ErrAnotherCluster) {
		klog.FromContext(ctx).Info("This cluster has nothing to delete for the Service", "reason", err)
		return nil
	}
	if err == nil && !run.Dry() {
		m.memory.Forget(run.Want.Name)
		m.deleted.add(run.Want.Identity)
	}
	return err
}

// deleteAll deletes the load balancer, then its rules, and then its target groups and
// security groups. Those go last because their names and tags lead a retry, or the
// inventory, to whatever is left.
func (m *manager) deleteAll(ctx context.Context, run *reconcile.Run, service *v1.Service) error {
	clb, err := classic.Find(ctx, run, m.firewall)
	if err != nil {
		return err
	}
	nlb, err := network.Find(ctx, run, m.firewall)
	if err != nil {
		return err
	}
	if elsewhere(clb, run) || elsewhere(nlb, run) {
		return nil
	}
	if err := errors.Join(m.checkOwner(ctx, run, clb, model.Classic), m.checkOwner(ctx, run, nlb, model.Network)); err != nil {
		return err
	}
	remains, err := nlb.Remains(ctx)
	if err != nil {
		return err
	}

	kind, attached := model.Classic, slices.Concat(clb.SecurityGroups(), nlb.SecurityGroups())
	switch {
	case inVPC(clb, run):
	case inVPC(nlb, run):
		kind = model.Network
	default:
		attached = m.formerGroups(run, service)
	}
	front, err := m.firewall.Read(ctx, run, kind, attached)
	if err != nil {
		return err
	}
	err = front.Delete(ctx, remains.HealthPorts(), func() error {
		if inVPC(clb, run) {
			if err := clb.Remove(ctx); err != nil {
				return err
			}
		}
		if inVPC(nlb, run) {
			return remains.RemoveBalancer(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !run.Failed() {
		remains.RemoveGroups(ctx)
		front.DeleteObsolete(ctx)
	}
	return nil
}

// formerGroups returns the security groups of a Classic load balancer that is already
// gone. After a restart the annotations have to tell, if the status shows that there was one.
func (m *manager) formerGroups(run *reconcile.Run, service *v1.Service) []string {
	groups := m.memory.Notes(run.Want.Name).SecurityGroups
	kind, _ := publishedKind(service, run.Want.Name)
	if len(groups) == 0 && kind == model.Classic && len(run.Want.SecurityGroups.Given) > 0 {
		return slices.Concat(run.Want.SecurityGroups.Given, run.Want.SecurityGroups.Extra)
	}
	return groups
}

// elsewhere reports whether the load balancer exists, in another shard's VPC.
func elsewhere(b balancer, run *reconcile.Run) bool {
	_, exists := b.VPC()
	return exists && !inVPC(b, run)
}
