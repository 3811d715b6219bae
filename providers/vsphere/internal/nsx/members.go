package nsx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

func (r *run) updateTargets(ctx context.Context, targets providers.Targets) error {
	own, err := listOwn(ctx, r, pools)
	for _, o := range own {
		err = errors.Join(err, r.savePool(ctx, o, o.spec, targets))
	}
	return err
}

func (r *run) savePool(ctx context.Context, o *object[pool], spec pool, targets providers.Targets) error {
	spec.Members = planMembers(r.cluster, spec.Members, targets)
	return pools.save(ctx, r.client, o, spec, fmt.Sprintf("%s, with %d members", r.describe("pool", o.Tags), len(spec.Members)), r.apply)
}

// planMembers returns a pool's desired members. Those that stay keep their order and
// their settings.
func planMembers(cluster string, existing []json.RawMessage, targets providers.Targets) []json.RawMessage {
	// A member is matched by address, or by name if its Node has no InternalIP.
	addresses, names := map[string]bool{}, map[string]bool{}
	for _, target := range slices.Concat(targets.Owned, targets.Undecided) {
		if address := internalIP(target.Node); address != "" {
			addresses[address] = true
		} else {
			names[cluster+":"+target.Node.Name] = true
		}
	}
	planned, present := []json.RawMessage{}, map[string]bool{"": true}
	for _, raw := range existing {
		var m member
		if json.Unmarshal(raw, &m) == nil && (addresses[m.Address] || names[m.Name]) {
			planned, present[m.Address] = append(planned, raw), true
		}
	}
	for _, target := range targets.Owned {
		address := internalIP(target.Node)
		if !present[address] {
			raw, _ := json.Marshal(member{State: "ENABLED", Name: cluster + ":" + target.Node.Name, Address: address}) // Strings always encode.
			planned, present[address] = append(planned, raw), true
		}
	}
	return planned
}

func internalIP(node *v1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == v1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
