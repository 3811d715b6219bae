package vsphere

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// listingLasts is how long a listing vouches that a UUID has no second VM.
const listingLasts = 10 * time.Second

// index remembers which VMs of one vCenter had which UUID. It says where to
// look, and never that a VM exists or does not.
type index struct {
	clock clock.PassiveClock

	mu       sync.Mutex
	byHandle map[string]indexEntry
	byID     map[uuid][]string
	// round numbers the complete passes over the inventory.
	round    uint32
	listedAt time.Time
	feeds    int
	// unannounced holds the followed VMs that the feed has yet to announce,
	// and whether overdue has come by since.
	unannounced map[string]bool
}

type indexEntry struct {
	id    uuid
	round uint32
	// followed marks a VM that a lookup has asked about.
	followed bool
	// announced marks one that the feed has seen, and so will see leave.
	announced bool
}

func newIndex(clock clock.PassiveClock) *index {
	return &index{clock: clock, byHandle: map[string]indexEntry{}, byID: map[uuid][]string{}, unannounced: map[string]bool{}}
}

// current reports whether the index can be expected to hold every VM.
func (x *index) current() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.feeds > 0 || x.clock.Since(x.listedAt) < listingLasts
}

func (x *index) size() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.byHandle)
}

func (x *index) handles(id uuid) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.byID[id])
}

// put records a VM's UUID. A VM that shows none keeps the one that it had, so
// that a lookup still comes across it. It returns the UUID that it had, and
// whether it is followed.
func (x *index) put(handle string, id uuid) (before uuid, followed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	before, entry.round = entry.id, x.round
	if !id.isZero() {
		entry.id = id.key()
	}
	x.store(handle, entry)
	return before, entry.followed
}

// announce is put for the feed.
func (x *index) announce(handle string, id uuid) (before uuid, followed bool) {
	before, followed = x.put(handle, id)
	x.mu.Lock()
	defer x.mu.Unlock()
	if entry, exists := x.byHandle[handle]; exists {
		entry.announced = true
		x.store(handle, entry)
	}
	delete(x.unannounced, handle)
	return before, followed
}

// overdue returns, once each, the followed VMs that were unannounced at the
// last call and still are. vCenter says nothing of a VM that comes and goes
// between two waits.
func (x *index) overdue() []uuid {
	x.mu.Lock()
	defer x.mu.Unlock()
	var ids []uuid
	for handle, waited := range x.unannounced {
		x.unannounced[handle] = true
		if id := x.byHandle[handle].id; waited && !id.isZero() {
			ids = append(ids, id)
			delete(x.unannounced, handle)
		}
	}
	return ids
}

// follow has the feed report a VM from now on. A lookup calls it before it
// reads the VM, so that no change falls between the two.
func (x *index) follow(handle string, id uuid) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	if entry.id.isZero() {
		entry.id = id
	}
	entry.followed = true
	x.store(handle, entry)
	if _, noted := x.unannounced[handle]; !noted && !entry.announced {
		x.unannounced[handle] = false
	}
}

// followed returns the UUIDs of the VMs that are.
func (x *index) followed() []uuid {
	x.mu.Lock()
	defer x.mu.Unlock()
	var ids []uuid
	for _, entry := range x.byHandle {
		if entry.followed && !entry.id.isZero() {
			ids = append(ids, entry.id)
		}
	}
	return ids
}

// remove forgets a VM, and returns what put does.
func (x *index) remove(handle string) (before uuid, followed bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.byHandle[handle]
	x.drop(handle)
	delete(x.unannounced, handle)
	return entry.id, entry.followed
}

// beginPass starts putting the whole inventory. Once that is done, finish
// forgets the VMs that were not in it, except the followed ones: a lookup that
// finds them gone removes those.
func (x *index) beginPass() (finish func()) {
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

// addFeed counts a watch that has caught up, or with -1 one that has ended.
func (x *index) addFeed(n int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.feeds += n
}

func (x *index) store(handle string, entry indexEntry) {
	if x.byHandle[handle].id != entry.id {
		x.drop(handle)
		x.byID[entry.id] = append(x.byID[entry.id], handle)
	}
	x.byHandle[handle] = entry
}

func (x *index) drop(handle string) {
	id := x.byHandle[handle].id
	delete(x.byHandle, handle)
	if x.byID[id] = slices.DeleteFunc(x.byID[id], func(h string) bool { return h == handle }); len(x.byID[id]) == 0 {
		delete(x.byID, id)
	}
}
