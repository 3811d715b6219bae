package vcenter

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// listingTTL is how long after a listing the index counts as complete.
const listingTTL = 10 * time.Second

// Index remembers which VMs of one vCenter had which UUID. It only tells a lookup
// which VMs to read, and is never proof that a VM exists or is gone.
type Index struct {
	clock clock.PassiveClock
	// followedUUIDs holds the UUIDs that lookups have most recently asked for.
	followedUUIDs *lru.Cache

	mu       sync.Mutex
	byHandle map[string]indexEntry
	byID     map[smbios.UUID][]string
	// round numbers the complete listings of the inventory.
	round    uint32
	listedAt time.Time
	watches  int
	// unannounced holds the followed VMs that the watch has not shown yet. The
	// value is true once a call of overdue has seen the VM.
	unannounced map[string]bool
}

type indexEntry struct {
	id    smbios.UUID
	round uint32
	// followed marks a VM that a lookup has asked about.
	followed bool
	// announced marks one that the watch has shown, so that it will show its removal too.
	announced bool
}

func newIndex(clock clock.PassiveClock) *Index {
	return &Index{clock: clock, followedUUIDs: lru.New(10000), byHandle: map[string]indexEntry{}, byID: map[smbios.UUID][]string{}, unannounced: map[string]bool{}}
}

// Current reports whether the index can be expected to hold every VM.
func (x *Index) Current() bool {
	if x.Watched() {
		return true
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.clock.Since(x.listedAt) < listingTTL
}

// Watched reports whether a watch has caught up, and is keeping the index current.
func (x *Index) Watched() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.watches > 0
}

// Len returns the number of VMs.
func (x *Index) Len() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.byHandle)
}

// Has reports whether the index has the VM.
func (x *Index) Has(handle string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	_, has := x.byHandle[handle]
	return has
}

// Handles returns the VMs that had a canonical UUID.
func (x *Index) Handles(id smbios.UUID) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.byID[id])
}

// put records a VM's UUID. A VM that shows none keeps the one that it had, so
// that a lookup still comes across it. It returns the UUID that it had, and
// whether it is followed.
func (x *Index) put(handle string, id smbios.UUID) (before smbios.UUID, followed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	before = entry.id
	entry.round = x.round
	if !id.IsZero() {
		entry.id = id.Canonical()
	}
	x.store(handle, entry)
	return before, entry.followed
}

// announce is put for a VM that the watch has shown. A VM that has a followed UUID is
// followed from now on. It returns the UUID that lookups know the VM by.
func (x *Index) announce(handle string, id smbios.UUID) (known smbios.UUID, followed bool) {
	known, followed = x.put(handle, id)
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.unannounced, handle)
	entry, exists := x.byHandle[handle]
	if !exists {
		return known, followed
	}
	entry.announced = true
	if !entry.followed {
		_, entry.followed = x.followedUUIDs.Get(entry.id)
		known = entry.id
	}
	x.store(handle, entry)
	return known, entry.followed
}

// FollowUUID makes Watch report any VM that appears with a canonical UUID, such as one
// that is registered again or started from a replica.
func (x *Index) FollowUUID(id smbios.UUID) { x.followedUUIDs.Add(id, nil) }

// overdue returns, once each, the followed VMs that were unannounced at the
// last call and still are. vCenter says nothing of a VM that comes and goes
// between two waits.
func (x *Index) overdue() []smbios.UUID {
	x.mu.Lock()
	defer x.mu.Unlock()
	var ids []smbios.UUID
	for handle, waited := range x.unannounced {
		x.unannounced[handle] = true
		if id := x.byHandle[handle].id; waited && !id.IsZero() {
			ids = append(ids, id)
			delete(x.unannounced, handle)
		}
	}
	return ids
}

// Follow makes Watch report changes of a VM. A lookup calls it before it
// reads the VM, so that no change falls between the two.
func (x *Index) Follow(handle string, id smbios.UUID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	if entry.id.IsZero() {
		entry.id = id
	}
	entry.followed = true
	x.store(handle, entry)
	if _, noted := x.unannounced[handle]; !noted && !entry.announced {
		x.unannounced[handle] = false
	}
}

// followed returns the UUIDs of the followed VMs.
func (x *Index) followed() []smbios.UUID {
	x.mu.Lock()
	defer x.mu.Unlock()
	var ids []smbios.UUID
	for _, entry := range x.byHandle {
		if entry.followed && !entry.id.IsZero() {
			ids = append(ids, entry.id)
		}
	}
	return ids
}

// remove forgets a VM, and returns what put does.
func (x *Index) remove(handle string) (before smbios.UUID, followed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	x.drop(handle)
	delete(x.unannounced, handle)
	return entry.id, entry.followed
}

// beginListing precedes a put of every VM. Called after that, finish
// forgets the VMs that were not in it, except the followed ones: a lookup that
// finds them gone removes those.
func (x *Index) beginListing() (finish func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.round++
	round := x.round
	return func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		for handle, entry := range x.byHandle {
			if entry.round < round && !entry.followed {
				x.drop(handle)
			}
		}
		x.listedAt = x.clock.Now()
	}
}

// addWatch counts a watch that has caught up, or with -1 one that has ended.
func (x *Index) addWatch(n int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.watches += n
}

func (x *Index) store(handle string, entry indexEntry) {
	if x.byHandle[handle].id != entry.id {
		x.drop(handle)
		x.byID[entry.id] = append(x.byID[entry.id], handle)
	}
	x.byHandle[handle] = entry
}

func (x *Index) drop(handle string) {
	id := x.byHandle[handle].id
	delete(x.byHandle, handle)
	x.byID[id] = slices.DeleteFunc(x.byID[id], func(h string) bool { return h == handle })
	if len(x.byID[id]) == 0 {
		delete(x.byID, id)
	}
}
