package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// taggingLasts is how long one reading of the tags serves a burst of new Nodes.
const taggingLasts = 5 * time.Second

// tagging says which zone and region tags are attached to what. It never changes.
type tagging struct {
	zones, regions map[moref]string

	// serial numbers the readings of a session in the order that they began.
	serial uint64
	readAt time.Time
}

// locate walks the three chains above a VM as the stock CPI does. One chain has
// to supply both tags, and until it has, a higher tag replaces a lower one.
func (t *tagging) locate(m *vm, seen inventory) (zone, region string, found bool) {
	for _, chain := range [][]moref{
		seen.chain(m.host),
		seen.chain(m.pool),
		append([]moref{vmRef(m.handle)}, seen.chain(m.parent)...),
	} {
		zone, region = "", ""
		for _, ref := range chain {
			zone, region = cmp.Or(t.zones[ref], zone), cmp.Or(t.regions[ref], region)
			if zone != "" && region != "" {
				return zone, region, true
			}
		}
	}
	return "", "", false
}

// zoneReader finds the zones of one batch, with at most two readings of the tags.
type zoneReader struct {
	vcenter *vcenter
	// recent may have been read just before the batch, and fresh was read after it began.
	recent, fresh func() (*tagging, error)
}

func (s *session) newZoneReader(ctx context.Context) *zoneReader {
	before := s.tags.begun.Load()
	isFresh := func(t *tagging) bool { return t.serial > before }
	isRecent := func(t *tagging) bool { return isFresh(t) || s.vcenter.clock.Since(t.readAt) < taggingLasts }
	return &zoneReader{
		vcenter: s.vcenter,
		recent:  sync.OnceValues(func() (*tagging, error) { return s.readTags(ctx, isRecent) }),
		fresh:   sync.OnceValues(func() (*tagging, error) { return s.readTags(ctx, isFresh) }),
	}
}

// prefetch lets the tags be read while the VMs are. place reports its error.
func (z *zoneReader) prefetch() { _, _ = z.recent() }

// place gives a machine its zone and region, or else the reason why it has none.
func (z *zoneReader) place(found *match, seen inventory) {
	machine := &found.machine
	zone, region, err := z.locate(found.vm, seen)
	if machine.Zone, machine.Region = zone, region; err != nil {
		machine.Incomplete = errors.Join(machine.Incomplete, z.vcenter.blame(fmt.Errorf("zone of %v: %w", found.vm, err)))
	}
}

func (z *zoneReader) locate(m *vm, seen inventory) (zone, region string, err error) {
	for _, read := range []func() (*tagging, error){z.recent, z.fresh} {
		tags, err := read()
		if err != nil {
			return "", "", err
		}
		if zone, region, found := tags.locate(m, seen); found {
			if err := cmp.Or(checkTagName(zone), checkTagName(region)); err != nil {
				return "", "", err
			}
			return zone, region, nil
		}
	}
	categories := z.vcenter.nodes.Categories
	return "", "", fmt.Errorf("tags of both categories %q and %q must be on or above its host, its resource pool, or the VM itself",
		categories.Zone, categories.Region)
}

func checkTagName(name string) error {
	if faults := validation.IsValidLabelValue(name); len(faults) > 0 {
		return fmt.Errorf("the tag %q cannot be a label value: %s", name, faults[0])
	}
	return nil
}
