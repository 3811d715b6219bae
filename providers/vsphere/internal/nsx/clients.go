package nsx

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// clientRules are what all the virtual servers of a Service apply to their clients:
// the paths of a group of those that are let in, and of a persistence profile.
type clientRules struct{ group, persistence string }

// applyTo leaves an operator's own access list or profile in place, unless the
// Service asks for one.
func (rules clientRules) applyTo(server *virtualServer) {
	switch {
	case rules.group != "":
		server.AccessList = accessList{Action: "ALLOW", Enabled: true, Group: rules.group}
	case createdHere(server.AccessList.Group):
		server.AccessList = accessList{}
	}
	if rules.persistence != "" || createdHere(server.Persistence) {
		server.Persistence = rules.persistence
	}
}

// readClientRules lists only what the Service asks for or has, since NSX may have
// thousands of groups, and the shard's role no right to them.
func (r *run) readClientRules(ctx context.Context, spec serviceSpec) (err error) {
	hasGroup, hasPersistence := len(spec.sourceRanges) > 0, spec.affinitySeconds > 0
	for _, o := range r.own.servers {
		hasGroup = hasGroup || createdHere(o.spec.AccessList.Group)
		hasPersistence = hasPersistence || createdHere(o.spec.Persistence)
	}
	if hasGroup {
		r.all.groups, err = groups.list(ctx, r.client)
		if err != nil {
			return fmt.Errorf("enforcing the source ranges: %w", err)
		}
	}
	if hasPersistence {
		r.all.persistences, err = persistences.list(ctx, r.client)
		if err != nil {
			return fmt.Errorf("setting up session affinity: %w", err)
		}
	}
	return nil
}

func (r *run) ensureClientRules(ctx context.Context, spec serviceSpec, address string, service *object[lbService]) (rules clientRules, err error) {
	if len(spec.sourceRanges) > 0 {
		rules.group, err = r.ensureGroup(ctx, spec.sourceRanges, address, service)
		if err != nil {
			return rules, fmt.Errorf("enforcing the source ranges: %w", err)
		}
	}
	if spec.affinitySeconds > 0 {
		rules.persistence, err = r.ensurePersistence(ctx, spec.affinitySeconds)
		if err != nil {
			return rules, fmt.Errorf("setting up session affinity: %w", err)
		}
	}
	return rules, nil
}

// ensureGroup returns no path if the ranges let every client of the address in.
func (r *run) ensureGroup(ctx context.Context, ranges []netip.Prefix, address string, service *object[lbService]) (path string, err error) {
	// NSX takes one family in a list, and only the address's has clients.
	ranges = filter(ranges, func(p netip.Prefix) bool { return p.Addr().Is6() == strings.Contains(address, ":") })
	switch {
	case slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Bits() == 0 }):
		return "", nil
	case len(ranges) == 0:
		return "", fmt.Errorf("none is of the IP family of %s", address)
	case service.spec.Size == "DLB":
		return "", errors.New("a distributed load balancer (size DLB) is not known to enforce an access list")
	}
	allowed := expression{Type: "IPAddressExpression"}
	for _, p := range ranges {
		allowed.Addresses = append(allowed.Addresses, p.String())
	}
	o := takeOrNew(&r.own.groups, newPart(r, groups, group{Name: r.displayName()}), r.usedPaths())
	spec := o.spec
	spec.Expressions = []expression{allowed}
	err = save(ctx, r.client, groups, o, spec, r.describe("group", o.meta), r.apply)
	return o.Path, err
}

func (r *run) ensurePersistence(ctx context.Context, seconds int64) (path string, err error) {
	created := newPart(r, persistences, persistence{Name: r.displayName(), Type: "LBSourceIpPersistenceProfile"})
	o := takeOrNew(&r.own.persistences, created, r.usedPaths())
	spec := o.spec
	spec.Seconds = seconds
	err = save(ctx, r.client, persistences, o, spec, r.describe("persistence profile", o.meta), r.apply)
	return o.Path, err
}
