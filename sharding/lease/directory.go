package lease

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

// Directory watches the Leases of one namespace. It lets a standby act the
// moment a Lease is released or runs out, and shows shards to each other.
type Directory struct {
	informer cache.SharedIndexInformer
	handler  cache.ResourceEventHandlerRegistration
	changed  notify.Signal

	mu        sync.Mutex
	sightings map[string]sighting
	peers     sharding.Peers // nil when out of date
}

// sighting is a Lease's record, and when that record was first seen. Expiry is
// counted from then, on our own clock, so no two clocks need agree.
type sighting struct {
	lease   *coordinationv1.Lease
	since   time.Time
	deleted bool
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// remaining returns how long the holder may still be acting.
func (s sighting) remaining() time.Duration {
	if s.lease == nil || holderOf(s.lease) == "" {
		return 0
	}
	duration := time.Duration(ptr.Deref(s.lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return max(0, duration-time.Since(s.since))
}

// shows reports whether lease has been neither renewed nor taken since the sighting.
func (s sighting) shows(lease *coordinationv1.Lease) bool {
	return s.lease != nil && holderOf(s.lease) == holderOf(lease) && s.lease.Spec.RenewTime.Equal(lease.Spec.RenewTime)
}

// NewDirectory returns a Directory that is empty until it runs.
func NewDirectory(client kubernetes.Interface, namespace string) (*Directory, error) {
	d := &Directory{
		informer:  coordinationinformers.NewLeaseInformer(client, namespace, 0, nil),
		sightings: map[string]sighting{},
	}
	var err error
	d.handler, err = d.informer.AddEventHandler(notify.Handler(d.observe))
	if err != nil {
		return nil, fmt.Errorf("watching Leases: %w", err)
	}
	return d, nil
}

// Run watches until ctx ends.
func (d *Directory) Run(ctx context.Context) { d.informer.RunWithContext(ctx) }

// HasSynced reports whether the Directory has seen every Lease once.
func (d *Directory) HasSynced() bool { return d.handler.HasSynced() }

// Changed returns a channel that is closed at the next change of any Lease.
func (d *Directory) Changed() <-chan struct{} { return d.changed.Next() }

// observe remembers a deleted Lease until it would have run out. Its holder is
// still acting, and will create it again.
func (d *Directory) observe(old, current *coordinationv1.Lease) {
	defer d.changed.Raise()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.peers = nil
	if current == nil {
		seen := d.sightings[old.Name]
		seen.deleted = true
		d.sightings[old.Name] = seen
		return
	}
	seen := d.sightings[current.Name]
	if !seen.shows(current) {
		seen.since = time.Now()
	}
	d.sightings[current.Name] = sighting{lease: current, since: seen.since}
}

func (d *Directory) sighting(name string) sighting {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.sightings[name]
}

// Get returns the named Lease, which must not be changed, or nil.
func (d *Directory) Get(name string) *coordinationv1.Lease {
	if seen := d.sighting(name); !seen.deleted {
		return seen.lease
	}
	return nil
}

// Peers returns the cluster's shards. The result is shared and must not be changed.
func (d *Directory) Peers() sharding.Peers {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.peers != nil {
		return d.peers
	}
	var leases []*coordinationv1.Lease
	expiring := false
	for name, seen := range d.sightings {
		if seen.deleted && seen.remaining() == 0 {
			delete(d.sightings, name)
			continue
		}
		expiring = expiring || seen.deleted
		leases = append(leases, seen.lease)
	}
	peers := sharding.PeersOf(leases)
	if !expiring {
		d.peers = peers
	}
	return peers
}
