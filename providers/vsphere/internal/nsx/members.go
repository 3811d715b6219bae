package nsx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

func (b *balancers) updateTargets(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) error {
	own, err := b.readKnownPools(ctx, service)
	if err != nil {
		return err
	}
	if len(own) == 0 {
		r, startErr := b.start(ctx, service, apply)
		if startErr != nil {
			return startErr
		}
		// An invalid Service gets no Ensure, which would have done this.
		own, err = r.own.pools, r.adopt(ctx)
		if err == nil {
			b.knownPools.remember(service, own)
		}
	}
	for _, o := range own {
		err = errors.Join(err, b.savePool(ctx, o, o.spec, targets, apply))
	}
	return err
}

// readKnownPools returns none unless each pool that is remembered is still the Service's.
func (b *balancers) readKnownPools(ctx context.Context, service *v1.Service) (own []*object[pool], err error) {
	for _, known := range b.knownPools.recall(service) {
		o, err := pools.get(ctx, b.client, known.ID)
		if hasStatus(err, http.StatusNotFound) || err == nil && !slices.Equal(o.Tags, known.Tags) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		own = append(own, o)
	}
	return own, nil
}

func (b *balancers) savePool(ctx context.Context, o *object[pool], spec pool, targets providers.Targets, apply providers.Apply) error {
	spec.Members = planMembers(b.clusterName, spec.Members, targets)
	what := fmt.Sprintf("the pool of %s for %s, with %d members", o.Tags.get(serviceScope), o.Tags.get(portScope), len(spec.Members))
	return save(ctx, b.client, pools, o, spec, what, apply)
}

// planMembers returns a pool's desired members. Those that stay keep their order and
// their settings.
func planMembers(cluster string, existing []json.RawMessage, targets providers.Targets) []json.RawMessage {
	addresses, names := map[string]bool{}, map[string]bool{}
	// Where it is not known which address a Node should have, any sign of it will do.
	keep := func(node *v1.Node) {
		names[node.Name] = true
		for _, address := range node.Status.Addresses {
			addresses[address.Address] = true
		}
	}
	for _, target := range targets.Undecided {
		keep(target.Node)
	}
	for _, target := range targets.Owned {
		if address := internalIP(target.Node); address != "" {
			addresses[address] = true
		} else {
			keep(target.Node)
		}
	}

	planned, present := []json.RawMessage{}, map[string]bool{"": true}
	for _, raw := range existing {
		var m member
		if json.Unmarshal(raw, &m) == nil && (addresses[m.Address] || names[m.nodeName()]) {
			planned, present[m.Address] = append(planned, raw), true
		}
	}
	for _, target := range targets.Owned {
		address := internalIP(target.Node)
		if !present[address] {
			raw := encode(member{State: "ENABLED", Name: displayName("%s:%s", cluster, target.Node.Name), Address: address})
			planned, present[address] = append(planned, raw), true
		}
	}
	return planned
}

// nodeName returns what follows the cluster's name.
func (m member) nodeName() string { return m.Name[strings.LastIndex(m.Name, ":")+1:] }

func internalIP(node *v1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == v1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
