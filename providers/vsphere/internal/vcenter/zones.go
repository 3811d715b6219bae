package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
)

// snapshotTTL is how long one snapshot of the tags serves a burst of new Nodes.
const snapshotTTL = 10 * time.Second

// Topology is the names of the zone and region tags that apply to a VM.
type Topology struct {
	Zone, Region string
}

// tagSnapshot says which zone and region tags are attached to which objects. It never changes.
type tagSnapshot struct {
	zones, regions map[moref]string

	// serial numbers a session's snapshots in the order in which their reads began.
	serial uint64
	readAt time.Time
	// names saves the next read from asking for them again.
	names tagNames
}

// locate walks the three chains of objects above a VM as the stock CPI does. One
// chain has to supply both tags, and until it has, a higher tag replaces a lower one.
// An object that cannot be read is an error, because the next chain may give another zone.
func (t *tagSnapshot) locate(vm *VM, inventory Inventory) (topology Topology, found bool, err error) {
	for _, chain := range [][]moref{
		inventory.chain(vm.host),
		inventory.chain(vm.pool),
		append([]moref{vmRef(vm.Handle)}, inventory.chain(vm.parent)...),
	} {
		topology = Topology{}
		for _, ref := range chain {
			if err := inventory.checkReadable(ref); err != nil {
				return Topology{}, false, err
			}
			topology.Zone = cmp.Or(t.zones[ref], topology.Zone)
			topology.Region = cmp.Or(t.regions[ref], topology.Region)
			if topology.Zone != "" && topology.Region != "" {
				return topology, true, nil
			}
		}
	}
	return Topology{}, false, nil
}

// ZoneReader finds the zones of one batch of VMs. It reads the tags at most twice.
type ZoneReader struct {
	categories config.Categories
	// recent may have been read just before the batch began. fresh was read after that.
	recent, fresh func() (*tagSnapshot, error)
}

// NewZoneReader makes no call. Pass the same categories every time.
func (s *Session) NewZoneReader(ctx context.Context, categories config.Categories) *ZoneReader {
	before := s.tags.begun.Load()
	isFresh := func(t *tagSnapshot) bool { return t.serial > before }
	isRecent := func(t *tagSnapshot) bool { return isFresh(t) || s.client.clock.Since(t.readAt) < snapshotTTL }
	return &ZoneReader{
		categories: categories,
		recent:     sync.OnceValues(func() (*tagSnapshot, error) { return s.readTags(ctx, categories, isRecent) }),
		fresh:      sync.OnceValues(func() (*tagSnapshot, error) { return s.readTags(ctx, categories, isFresh) }),
	}
}

// Prefetch reads the tags, so that this can overlap with the read of the VMs.
// Locate returns the same error.
func (z *ZoneReader) Prefetch() error {
	_, err := z.recent()
	return err
}

// Locate returns a VM's zone and region. The inventory must have been read for zones.
func (z *ZoneReader) Locate(vm *VM, inventory Inventory) (Topology, error) {
	for _, read := range []func() (*tagSnapshot, error){z.recent, z.fresh} {
		tags, err := read()
		if err != nil {
			return Topology{}, err
		}
		topology, found, err := tags.locate(vm, inventory)
		if found || err != nil {
			return topology, err
		}
	}
	return Topology{}, fmt.Errorf("tags of both categories %q and %q must be on or above its host, its resource pool, or the VM itself",
		z.categories.Zone, z.categories.Region)
}
