package lease

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/informer"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

// Informer watches the Leases of one namespace. With it a standby takes over the
// moment a Lease is released or expires, and each shard can see the others.
type Informer struct {
	informer *informer.Informer
	handler  cache.ResourceEventHandlerRegistration
	changed  notify.Broadcaster

	mu      sync.Mutex
	records map[string]observedRecord
	peers   sharding.Peers // nil when out of date
}

// observedRecord is a Lease, and the time at which this process first saw its
// current holder and renewal. As in client-go, expiry is counted from that time
// on the local clock, so the clocks of two machines need not agree.
type observedRecord struct {
	lease   *coordinationv1.Lease
	since   time.Time
	deleted bool

	// holder is the process that may be acting. It differs from the Lease's if
	// somebody has cleared that by hand, which the process may not have noticed.
	holder string
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// remaining returns how long the holder may still be acting.
func (r observedRecord) remaining() time.Duration {
	if r.holder == "" {
		return 0
	}
	duration := time.Duration(ptr.Deref(r.lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return max(0, duration-time.Since(r.since))
}

// shows reports whether lease has been neither renewed nor taken since the record was observed.
func (r observedRecord) shows(lease *coordinationv1.Lease) bool {
	return r.lease != nil && holderOf(r.lease) == holderOf(lease) && r.lease.Spec.RenewTime.Equal(lease.Spec.RenewTime)
}

// NewInformer returns an Informer that is empty until it runs.
func NewInformer(client kubernetes.Interface, namespace string) (*Informer, error) {
	i := &Informer{
		informer: informer.New(client.CoordinationV1().RESTClient(), "leases", namespace, &coordinationv1.Lease{}, nil),
		records:  map[string]observedRecord{},
	}
	var err error
	i.handler, err = i.informer.AddEventHandler(notify.Handler(i.observe))
	if err != nil {
		return nil, fmt.Errorf("watching Leases: %w", err)
	}
	return i, nil
}

// Run watches until ctx ends.
func (i *Informer) Run(ctx context.Context) { i.informer.RunWithContext(ctx) }

// HasSynced reports whether the Informer has seen every Lease once.
func (i *Informer) HasSynced() bool { return i.handler.HasSynced() }

// Failure returns an error while the Informer cannot watch.
func (i *Informer) Failure() error { return i.informer.Failure() }

// Changed returns a channel that is closed at the next change of any Lease.
func (i *Informer) Changed() <-chan struct{} { return i.changed.Next() }

// observe handles a watch event. A deleted Lease is remembered until it would
// have expired, because its holder is still acting and will create it again.
func (i *Informer) observe(old, current *coordinationv1.Lease) {
	defer i.changed.Notify()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.peers = nil
	if current == nil {
		seen := i.records[old.Name]
		seen.deleted = true
		i.records[old.Name] = seen
		return
	}
	seen := i.records[current.Name]
	// A holder that releases its Lease also sets the time of renewal.
	clearedByHand := holderOf(current) == "" && seen.lease != nil && seen.lease.Spec.RenewTime.Equal(current.Spec.RenewTime)
	if !seen.shows(current) && !clearedByHand {
		seen.since = time.Now()
		seen.holder = holderOf(current)
	}
	i.records[current.Name] = observedRecord{lease: current, since: seen.since, holder: seen.holder}
}

func (i *Informer) record(name string) observedRecord {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.records[name]
}

// Get returns the named Lease, which must not be changed, or nil.
func (i *Informer) Get(name string) *coordinationv1.Lease {
	if seen := i.record(name); !seen.deleted {
		return seen.lease
	}
	return nil
}

// List returns the Leases, in no order. They must not be changed.
func (i *Informer) List() []*coordinationv1.Lease {
	i.mu.Lock()
	defer i.mu.Unlock()
	var leases []*coordinationv1.Lease
	for _, seen := range i.records {
		if !seen.deleted {
			leases = append(leases, seen.lease)
		}
	}
	return leases
}

// Peers returns the cluster's shards. The result is shared and must not be changed.
func (i *Informer) Peers() sharding.Peers {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.peers != nil {
		return i.peers
	}
	var leases []*coordinationv1.Lease
	expiring := false
	for name, seen := range i.records {
		if seen.deleted && seen.remaining() == 0 {
			delete(i.records, name)
			continue
		}
		expiring = expiring || seen.deleted
		leases = append(leases, seen.lease)
	}
	peers := sharding.PeersOf(leases)
	if !expiring {
		i.peers = peers
	}
	return peers
}
