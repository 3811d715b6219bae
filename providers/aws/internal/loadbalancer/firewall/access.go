package firewall

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// checkAccess makes sure that the load balancer will admit no more than the Service
// asks for. If it would, neither a load balancer is created nor a group attached. One
// that is already that open keeps serving, and the error is only recorded.
func (f *Frontend) checkAccess(ctx context.Context, exists, changeable bool) error {
	want := f.run.Want
	if want.Unenforceable != nil && !exists {
		return reconcile.InvalidServicef("%v", want.Unenforceable)
	}
	f.run.RecordError(want.Unenforceable)

	if !changeable {
		const cause = "AWS cannot give security groups to a Network load balancer that was made without any: create the Service anew"
		if len(want.SecurityGroups.Given) > 0 {
			f.run.RecordError(fmt.Errorf("annotation %s does not restrict load balancer %s, as %s", model.AnnotationSecurityGroups, want.Name, cause))
		} else if want.RangesNeedGroups {
			f.run.RecordError(fmt.Errorf("the source ranges do not restrict load balancer %s. With DisableSecurityGroupIngress or without the clients' addresses only its own group could, and %s", want.Name, cause))
		}
		return nil
	}

	named, err := f.readNamed(ctx)
	if err != nil || !want.RangesNeedGroups {
		return err
	}
	for _, g := range named {
		beyond := beyondRanges(g, want)
		if len(beyond) == 0 || !slices.Contains(want.SecurityGroups.Given, g.id) {
			continue
		}
		tooOpen := fmt.Errorf("security group %s admits %s, beyond the source ranges, and is never edited: narrow its rules, or remove the ranges, or remove it from annotation %s and ElbSecurityGroup",
			g.id, describe(beyond, f.label), model.AnnotationSecurityGroups)
		if !slices.Contains(f.before, g.id) {
			return reconcile.InvalidServicef("%v", tooOpen)
		}
		f.run.RecordError(tooOpen)
	}
	return nil
}

// readNamed reads the groups that the Service or the configuration names, if they are
// new to the load balancer or have to enforce source ranges. All must exist.
func (f *Frontend) readNamed(ctx context.Context) ([]group, error) {
	want := f.run.Want.SecurityGroups
	ids := sets.New(want.Given...).Insert(want.Extra...).Delete(f.before...)
	if f.run.Want.RangesNeedGroups {
		ids.Insert(want.Given...)
	}
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := listGroups(ctx, f.run, reconcile.Filter("group-id", sets.List(ids)...))
	for _, g := range found {
		ids.Delete(g.id)
	}
	if err != nil || len(ids) == 0 {
		return found, err
	}
	return nil, reconcile.InvalidServicef("there is no security group %.200s: want IDs of existing groups in annotations %[2]ssecurity-groups and %[2]sextra-security-groups, and in ElbSecurityGroup",
		reconcile.Summarize(sets.List(ids)), model.Prefix)
}

// beyondRanges returns a group's rules that open a port of the Service to IPv4 clients
// who may be outside its source ranges.
func beyondRanges(g group, want *model.LoadBalancer) []rule {
	return slices.DeleteFunc(slices.Clone(g.rules), func(r rule) bool {
		opens := slices.ContainsFunc(want.Listeners, func(l model.Listener) bool { return r.opens(transport(want.UDP), l.Port) })
		allowed := slices.ContainsFunc(want.SourceRanges, func(cidr string) bool { return within(r.cidr, cidr) })
		return !opens || allowed || model.IsIPv6(r.cidr)
	})
}
