package aws

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

const (
	zoneIDLabel = "topology.k8s.aws/zone-id"

	// labelTimeout bounds each call that only labels need.
	labelTimeout = 10 * time.Second
)

// hit is a request whose machine EC2 has shown.
type hit struct {
	*request
	result providers.Result

	// instance is nil for Fargate.
	instance *types.Instance
}

// lacks reports whether the Node is to be initialised and needs the label for that.
func (h *hit) lacks(label string) bool {
	alive := h.result.State == providers.Running || h.result.State == providers.Stopped
	_, has := h.Node.Labels[label]
	return h.Initialize && alive && !has && h.result.Machine.Incomplete == nil
}

func (h *hit) setLabel(key, value string) {
	if h.result.Machine.Labels == nil {
		h.result.Machine.Labels = map[string]string{}
	}
	h.result.Machine.Labels[key] = value
}

// finish answers each hit as soon as it has the labels that it needs.
func (l *lookup) finish(ctx context.Context, scope string, hits []hit) {
	hits = answerExcept(hits, func(h *hit) bool { return h.lacks(zoneIDLabel) || l.topology.concerns(h) })
	l.zones.label(ctx, l.session, scope, hits)
	hits = answerExcept(hits, l.topology.concerns)

	// A slow answer for the instances that must have a topology does not hold up
	// those that only may have one, nor the other way round.
	byNeed := map[bool][]hit{}
	for _, h := range hits {
		byNeed[l.topology.isRequired(&h)] = append(byNeed[l.topology.isRequired(&h)], h)
	}
	for _, group := range byNeed {
		rs := make([]*request, len(group))
		for i, h := range group {
			rs[i] = h.request
		}
		l.start(ctx, rs, func() error {
			l.topology.finish(ctx, l.session, group)
			return nil
		})
	}
}

// answerExcept answers the hits that need not wait, and returns the others.
func answerExcept(hits []hit, waits func(*hit) bool) []hit {
	return slices.DeleteFunc(hits, func(h hit) bool {
		if waits(&h) {
			return false
		}
		h.answer(h.result)
		return true
	})
}

// zones caches the IDs of one scope's zones. They never change, but zones are added.
type zones struct {
	loading cloud.Gate
	known   atomic.Pointer[zoneTable]
}

type zoneTable struct {
	scope string
	ids   map[string]string
}

// label sets the zone ID of the hits that lack it, with at most one call.
func (z *zones) label(ctx context.Context, session *cloud.Session, scope string, hits []hit) {
	var err error
	if !z.cover(scope, hits) {
		err = z.load(ctx, session, scope, hits)
	}
	for i := range hits {
		h := &hits[i]
		if !h.lacks(zoneIDLabel) {
			continue
		}
		machine := &h.result.Machine
		switch id := z.id(scope, machine.Zone); {
		case id != "":
			h.setLabel(zoneIDLabel, id)
		case err != nil:
			machine.Incomplete = fmt.Errorf("look up the ID of zone %s: %w", machine.Zone, err)
		default:
			machine.Incomplete = fmt.Errorf("DescribeAvailabilityZones does not list zone %s", machine.Zone)
		}
	}
}

func (z *zones) load(ctx context.Context, session *cloud.Session, scope string, hits []hit) error {
	ctx, cancel := context.WithTimeout(ctx, labelTimeout)
	defer cancel()
	if err := z.loading.Enter(ctx); err != nil {
		return err
	}
	defer z.loading.Leave()
	if z.cover(scope, hits) {
		return nil
	}
	ids, err := session.ZoneIDs(ctx)
	if len(ids) > 0 {
		z.known.Store(&zoneTable{scope: scope, ids: ids})
	}
	return err
}

func (z *zones) cover(scope string, hits []hit) bool {
	return !slices.ContainsFunc(hits, func(h hit) bool {
		return h.lacks(zoneIDLabel) && z.id(scope, h.result.Machine.Zone) == ""
	})
}

func (z *zones) id(scope, zone string) string {
	if table := z.known.Load(); table != nil && table.scope == scope {
		return table.ids[zone]
	}
	return ""
}
