package aws

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

const zoneIDLabel = "topology.k8s.aws/zone-id"

// zones caches the zone IDs of one scope. An ID never changes, but AWS adds zones.
type zones struct {
	loadLock *semaphore.Weighted
	known    atomic.Pointer[zoneTable]
}

type zoneTable struct {
	scope string
	ids   map[string]string
}

// label sets the zone ID of the hits that lack it, with at most one call.
func (z *zones) label(ctx context.Context, session *cloud.Session, scope string, hits []hit) {
	var err error
	if !z.knowsAll(scope, hits) {
		err = z.load(ctx, session, scope, hits)
	}
	for i := range hits {
		h := &hits[i]
		if !h.needsLabel(zoneIDLabel) {
			continue
		}
		machine := &h.result.Machine
		id := z.id(scope, machine.Zone)
		switch {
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
	if err := z.loadLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer z.loadLock.Release(1)
	if z.knowsAll(scope, hits) {
		return nil
	}
	ids, err := session.ZoneIDs(ctx)
	if len(ids) > 0 {
		z.known.Store(&zoneTable{scope: scope, ids: ids})
	}
	return err
}

func (z *zones) knowsAll(scope string, hits []hit) bool {
	return !slices.ContainsFunc(hits, func(h hit) bool { return z.isUnknown(scope, &h) })
}

func (z *zones) isUnknown(scope string, h *hit) bool {
	return h.needsLabel(zoneIDLabel) && z.id(scope, h.result.Machine.Zone) == ""
}

func (z *zones) id(scope, zone string) string {
	table := z.known.Load()
	if table != nil && table.scope == scope {
		return table.ids[zone]
	}
	return ""
}
