package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/serviceowner"
	"github.com/multiccm/multiccm/sharding"
)

const fewNames = 5

// Back returns the steps that hand back to the stock CCM. It returns an error, with
// every obstacle, if that would strand a Service or put a Node at risk.
func (m Migration) Back(ctx context.Context) ([]Step, error) {
	if err := m.checkWayBack(ctx); err != nil {
		return nil, err
	}
	steps := []Step{
		{Title: fmt.Sprintf("Stop shard %s. A release that runs nothing else is scaled to zero.", m.Shard()), act: m.suspendShard, check: m.checkShardStopped},
		{Title: "Remove the shard's owner records and Leases, so that no guard keeps the stock CCM from its Nodes.", act: m.removeRecords},
	}
	for _, manager := range m.Stock.NodeManagers {
		steps = append(steps, Step{
			Title: fmt.Sprintf("Start cloud-node-manager, %s.", manager),
			act:   func(ctx context.Context) error { return manager.Resume(ctx, m.Client) },
		})
	}
	return append(steps, Step{
		Title: fmt.Sprintf("Start the stock CCM, %s.", m.Stock),
		act:   func(ctx context.Context) error { return m.Stock.Resume(ctx, m.Client) },
		check: m.checkStockLeads,
	}), nil
}

func (m Migration) checkWayBack(ctx context.Context) error {
	snapshot, nodesErr := m.Reader.Snapshot(ctx)
	services, servicesErr := m.Reader.Services(ctx, metav1.NamespaceAll)
	guards, guardsErr := m.Reader.Guards(ctx)
	if err := errors.Join(nodesErr, servicesErr, guardsErr); err != nil {
		return err
	}
	var stranded, atRisk []string
	for _, service := range services {
		if slices.Contains(service.Finalizers, serviceowner.Finalizer(m.Shard())) {
			stranded = append(stranded, service.Namespace+"/"+service.Name)
		}
	}
	for _, node := range inspect.NewCluster(snapshot, m.Types).AtRiskFrom(m.Stock, guards) {
		atRisk = append(atRisk, node.Name)
	}
	var obstacles []error
	if len(stranded) > 0 {
		obstacles = append(obstacles, fmt.Errorf("the stock CCM would neither serve nor delete the Services of class %s: delete %s first",
			serviceowner.Class(m.Shard()), printable.Some(stranded, fewNames)))
	}
	if len(atRisk) > 0 {
		obstacles = append(obstacles, fmt.Errorf("the stock CCM would delete other providers' Nodes once they are not Ready (%s): "+
			"list its user in the chart's guard, or give it --controllers=*,-cloud-node-lifecycle", printable.Some(atRisk, fewNames)))
	}
	return errors.Join(obstacles...)
}

func (m Migration) suspendShard(ctx context.Context) error {
	installations, err := m.installations(ctx)
	for _, w := range installations {
		if len(w.Shards()) == 1 {
			err = errors.Join(err, w.Suspend(ctx, m.Client))
		}
	}
	return err
}

func (m Migration) checkShardStopped(ctx context.Context) error {
	installations, err := m.installations(ctx)
	if err != nil {
		return err
	}
	for _, w := range installations {
		if len(w.Shards()) > 1 {
			return fmt.Errorf("%s runs other shards too, so upgrade its release with --set providers.%s.enabled=false", w, m.Shard())
		}
		if err := w.CheckNoPods(ctx, m.Client); err != nil {
			return err
		}
	}
	shard, err := m.readShard(ctx)
	switch {
	case errors.Is(err, errNoLease):
		return nil
	case err == nil && shard.Held(shard.View.Now):
		return fmt.Errorf("%s still holds the Lease of shard %s", shard.Holder, m.Shard())
	}
	return err
}

// removeRecords deletes the shard's Lease last. Other shards may take its Nodes once that is gone.
func (m Migration) removeRecords(ctx context.Context) error {
	snapshot, err := m.Reader.Snapshot(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(m.releaseNodes(ctx, snapshot.Nodes), m.releaseServices(ctx)); err != nil {
		return err
	}
	leases := []string{m.Shard().Lease()}
	if inspect.NewCluster(snapshot, m.Types).Default == m.Shard() {
		leases = slices.Insert(leases, 0, serviceowner.DefaultLoadBalancerLease)
	}
	for _, name := range leases {
		err := m.Client.CoordinationV1().Leases(snapshot.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (m Migration) releaseNodes(ctx context.Context, all []*v1.Node) error {
	nodes := m.Client.CoreV1().Nodes()
	for _, listed := range all {
		if sharding.OwnerOf(listed).Shard != m.Shard() {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := nodes.Get(ctx, listed.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			sharding.RemoveOwner(node)
			nodeinfo.RemoveOwnOutOfServiceTaint(node) // Nobody would lift it later.
			_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// releaseServices leaves the finalizer, which is the stock CCM's own.
func (m Migration) releaseServices(ctx context.Context) error {
	all, err := m.Reader.Services(ctx, metav1.NamespaceAll)
	if err != nil {
		return err
	}
	for _, listed := range all {
		if serviceowner.Of(listed) != m.Shard() {
			continue
		}
		services := m.Client.CoreV1().Services(listed.Namespace)
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			service, err := services.Get(ctx, listed.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			ours := func(c metav1.Condition) bool { return strings.HasPrefix(c.Type, "multiccm.io/") }
			service.Status.Conditions = slices.DeleteFunc(service.Status.Conditions, ours)
			_, err = services.UpdateStatus(ctx, service, metav1.UpdateOptions{})
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (m Migration) checkStockLeads(ctx context.Context) error {
	if !m.Stock.Elects() {
		return nil
	}
	snapshot, err := m.Reader.Shards(ctx)
	if err != nil {
		return err
	}
	for _, lease := range snapshot.Leases {
		if lease.Name == m.Stock.Lease().Name && sharding.PeerOf(lease).Held(snapshot.Now) {
			return nil
		}
	}
	return fmt.Errorf("the stock CCM has yet to take the Lease %s", m.Stock.Lease())
}
