package firewall

import (
	"context"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// Weights that make a semaphore a read-write lock whose wait can be cancelled.
const (
	shared    = 1
	exclusive = math.MaxInt32
)

// Firewall is shared by the load balancers of a shard.
type Firewall struct {
	instances       *targets.Cache
	ingressDisabled bool
	sharedGroup     string

	// lock is held from reading the Nodes' groups until changing them. A load balancer
	// registers its targets before it takes the lock, and is deleted while holding it.
	// So a sync that revokes a shared rule sees every load balancer that needs it.
	lock *semaphore.Weighted
}

// New returns a Firewall.
func New(cfg config.LoadBalancers, instances *targets.Cache) *Firewall {
	return &Firewall{instances: instances, ingressDisabled: cfg.DisableSecurityGroupIngress, sharedGroup: cfg.ElbSecurityGroup, lock: semaphore.NewWeighted(exclusive)}
}

// Access is what a load balancer needs of the Nodes' groups.
type Access struct {
	Destinations targets.Destinations

	// Network is nil for a Classic load balancer, whose rule names its security group as
	// the source.
	Network *Traffic

	// Switch, if set, attaches the new groups. It runs after their rules are granted,
	// and before those of the old groups are revoked.
	Switch func() error
}

// AllowIngress gives the load balancer rules in the security groups of its targets,
// and revokes its rules in all others.
func (f *Frontend) AllowIngress(ctx context.Context, access Access) error {
	if access.Switch == nil {
		// Most syncs change nothing, and need not wait for each other.
		var idle bool
		err := f.locked(ctx, shared, access, func(p plan) error {
			idle = len(p.edits) == 0
			if idle {
				f.run.RecordError(p.err)
			}
			return nil
		})
		if err != nil || idle {
			return err
		}
	}
	return f.locked(ctx, exclusive, access, func(p plan) error {
		f.run.RecordError(p.err)
		return f.applyEdits(ctx, p.edits, access.Switch)
	})
}

// Delete revokes the load balancer's rules, calls remove to delete it, and deletes
// its own groups. The rules go first, because a retry needs the load balancer to
// tell which shared rules it used. healthPorts are those of a Network load balancer.
func (f *Frontend) Delete(ctx context.Context, healthPorts []int32, remove func() error) error {
	f.after = nil
	if err := f.findObsolete(ctx); err != nil {
		return err
	}
	access := Access{Network: &Traffic{FormerHealthPorts: healthPorts, gone: len(healthPorts) > 0}}
	err := f.locked(ctx, exclusive, access, func(p plan) error {
		if err := f.applyEdits(ctx, p.edits, nil); err != nil {
			return err
		}
		return remove()
	})
	if err == nil {
		f.DeleteObsolete(ctx)
	}
	return err
}

func (f *Frontend) locked(ctx context.Context, weight int64, access Access, use func(plan) error) error {
	if f.ingressDisabled {
		return use(plan{})
	}
	if err := f.lock.Acquire(ctx, weight); err != nil {
		return err
	}
	defer f.lock.Release(weight)

	groups, err := listGroups(ctx, f.run, reconcile.Filter("vpc-id", f.run.VPC))
	if err != nil {
		return err
	}
	p := f.planner(groups, access).plan()
	others := f.otherBalancers(ctx)
	for i := range p.edits {
		if err := others.keepSharedRules(ctx, &p.edits[i], f.obsolete); err != nil {
			return err
		}
	}
	p.edits = slices.DeleteFunc(p.edits, func(e edit) bool { return len(e.grant)+len(e.revoke) == 0 })
	return use(p)
}

func (f *Frontend) planner(groups []group, access Access) *planner {
	return &planner{
		want: f.run.Want, groups: groups, own: f.own, obsolete: f.obsolete,
		before: f.before, after: f.after, destinations: access.Destinations, network: access.Network, classic: f.classic,
	}
}

func (f *Frontend) applyEdits(ctx context.Context, edits []edit, between func() error) error {
	for i := range edits {
		if err := f.grant(ctx, &edits[i]); err != nil {
			return err
		}
	}
	if between != nil {
		if err := between(); err != nil {
			return err
		}
	}
	for i := range edits {
		if err := f.revoke(ctx, &edits[i]); err != nil {
			return err
		}
	}
	return nil
}
