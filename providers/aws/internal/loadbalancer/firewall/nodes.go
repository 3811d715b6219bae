package firewall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	// maxPasses bounds how often one sync reads the groups again because another has
	// changed them meanwhile. After that it is retried in contentionDelay.
	maxPasses       = 4
	contentionDelay = time.Second
)

var errOvertaken = errors.New("another load balancer's rules are being changed in the same security group")

// Firewall is shared by the load balancers of a shard.
type Firewall struct {
	instances       *targets.Cache
	ingressDisabled bool
	sharedGroup     string
	passes          passes
}

// New returns a Firewall.
func New(cfg config.LoadBalancers, instances *targets.Cache) *Firewall {
	return &Firewall{instances: instances, ingressDisabled: cfg.DisableSecurityGroupIngress, sharedGroup: cfg.ElbSecurityGroup}
}

// Access is what a load balancer needs of the Nodes' groups.
type Access struct {
	Destinations targets.Destinations

	// Network is nil for a Classic load balancer, whose rule names its security group as
	// the source.
	Network *Traffic

	// Switch, if set, moves the traffic to new security groups or node ports. It runs
	// once, after the new rules are granted and before the old ones are revoked.
	Switch func() error
}

// AllowIngress gives the load balancer rules in the security groups of its targets,
// and revokes its rules in all others. The targets must be registered by now: that
// is how later syncs of other load balancers see which shared rules this one needs.
func (f *Frontend) AllowIngress(ctx context.Context, access Access) error {
	if f.ingressDisabled {
		return access.switchOnce()
	}
	if cloudapi.SharesListings(ctx) {
		inPlace, err := f.rulesInPlace(ctx, access)
		if err != nil {
			return err
		}
		if inPlace {
			return access.switchOnce()
		}
		ctx = cloudapi.WithOwnListings(ctx)
	}
	// edited are the groups in which earlier passes have revoked rules.
	edited := sets.New[string]()
	for attempt := 1; ; attempt++ {
		unfinished, err := f.pass(ctx, &access, edited)
		code := cloud.Code(err)
		overtaken := errors.Is(err, errOvertaken) || code == "InvalidPermission.Duplicate" || code == "InvalidPermission.NotFound"
		if !overtaken {
			f.run.RecordError(unfinished)
			return err
		}
		if attempt == maxPasses {
			return api.NewRetryError(err.Error(), contentionDelay)
		}
	}
}

// rulesInPlace reports whether a shared listing of the groups shows nothing to change.
// That listing began after the last pass that has revoked any rule.
func (f *Frontend) rulesInPlace(ctx context.Context, access Access) (bool, error) {
	pass := f.passes.begin()
	defer pass.end()
	groups, err := cloudapi.Listing(ctx, fmt.Sprint("security groups ", pass.revocationsBefore), func() ([]group, error) {
		return listGroups(ctx, f.run, reconcile.Filter("vpc-id", f.run.VPC))
	})
	if err != nil {
		return false, err
	}
	p := f.planner(groups, access, nil).plan()
	return pass.need(p.needs) && len(p.edits) == 0 && p.err == nil, nil
}

func (a *Access) switchOnce() error {
	change := a.Switch
	a.Switch = nil
	if change == nil {
		return nil
	}
	return change()
}

// pass reads the Nodes' groups and changes them. unfinished says why it had to leave
// some rules as they are, while it changed the others.
func (f *Frontend) pass(ctx context.Context, access *Access, edited sets.Set[string]) (unfinished, _ error) {
	pass := f.passes.begin()
	defer pass.end()
	groups, err := listGroups(ctx, f.run, reconcile.Filter("vpc-id", f.run.VPC))
	if err != nil {
		return nil, err
	}
	p := f.planner(groups, *access, edited).plan()
	reliable := pass.need(p.needs)

	unfinished = p.err
	others := f.otherBalancers(ctx)
	for i := range p.edits {
		e := &p.edits[i]
		unfinished = cmp.Or(others.keepSharedRules(ctx, e, f.obsolete), unfinished)
		pass.claim(e)
		if len(e.revoke) > 0 {
			edited.Insert(e.group)
		}
	}
	if err := f.applyEdits(ctx, p.edits, access); err != nil {
		return unfinished, err
	}
	if !f.run.Dry() && (!reliable || pass.revokedWithOthers()) {
		return unfinished, errOvertaken
	}
	return unfinished, nil
}

// Delete calls remove to delete the load balancer, and only then revokes its rules:
// one that AWS refuses to delete must go on serving. healthPorts are those of a
// Network load balancer. Call DeleteObsolete after it.
func (f *Frontend) Delete(ctx context.Context, healthPorts []int32, remove func() error) error {
	f.after = nil
	if err := f.findObsolete(ctx); err != nil {
		return err
	}
	if err := remove(); err != nil {
		return err
	}
	return f.AllowIngress(ctx, Access{Network: &Traffic{FormerHealthPorts: healthPorts, gone: len(healthPorts) > 0}})
}

func (f *Frontend) planner(groups []group, access Access, edited sets.Set[string]) *planner {
	return &planner{
		want: f.run.Want, groups: groups, own: f.own, obsolete: f.obsolete, edited: edited, dualStack: f.DualStack,
		before: f.before, after: f.after, destinations: access.Destinations, network: access.Network, classic: f.classic,
	}
}

func (f *Frontend) applyEdits(ctx context.Context, edits []edit, access *Access) error {
	for i := range edits {
		if err := f.grant(ctx, &edits[i]); err != nil {
			return err
		}
	}
	if err := access.switchOnce(); err != nil {
		return err
	}
	for i := range edits {
		if err := f.revoke(ctx, &edits[i]); err != nil {
			return err
		}
	}
	return nil
}
