package cloudapi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers"
)

const (
	// listingsTTL is how long further syncs may join the same listings.
	listingsTTL = 10 * time.Second

	// maxListingWait is how long a sync waits for another's listing, before it makes its own.
	maxListingWait = 3 * time.Second
)

var errChangeNeeded = errors.New("a change needs fresh listings")

// SharedListings lets the syncs of a shard's Services use the same listings. A restart,
// a resync or a new Node syncs every Service at once. If each listed the objects of all,
// ten times the Services would cost a hundred times the bytes.
//
// A Service only gets listings that began after its last sync had ended, so it always
// sees its own writes. The zero value is ready, and safe for concurrent use.
type SharedListings struct {
	mu      sync.Mutex
	current *listings

	// started is set once the first period has begun.
	started bool

	// searched is set once a search for orphans has begun.
	searched bool
}

// listings are those of one short period.
type listings struct {
	// byKey holds a *listing for each key.
	byKey sync.Map

	// atStart is set in a shard's first period, in which every Service is sure to be synced.
	atStart bool

	// synced has the Services that must not join. SharedListings.mu guards it.
	synced sets.Set[types.UID]
}

type listingsKey struct{}

// Join returns a context under which [Listing] shares its results. Call Done after the sync.
func (s *SharedListings) Join(ctx context.Context, service *v1.Service) context.Context {
	l, _ := s.join(service.UID)
	return context.WithValue(ctx, listingsKey{}, l)
}

// JoinAtStart is Join for the search for orphans. Only the first search shares its listings,
// as it runs beside the first syncs of a shard. It does not if a sync has ended already,
// because a listing might then show what that sync has deleted.
func (s *SharedListings) JoinAtStart(ctx context.Context) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.searched {
		return ctx
	}
	s.searched = true
	if !s.started {
		s.beginLocked()
	}
	if s.current == nil || !s.current.atStart || s.current.synced.Len() > 0 {
		return ctx
	}
	return context.WithValue(ctx, listingsKey{}, s.current)
}

func (s *SharedListings) join(service types.UID) (l *listings, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil && !s.current.synced.Has(service) {
		return s.current, false
	}
	return s.beginLocked(), true
}

// beginLocked starts a new period.
func (s *SharedListings) beginLocked() *listings {
	l := &listings{atStart: !s.started, synced: sets.New[types.UID]()}
	s.current = l
	s.started = true
	time.AfterFunc(listingsTTL, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.current == l {
			s.current = nil
		}
	})
	return l
}

// Done must follow every sync that may have changed the Service's load balancer,
// whether or not it has joined.
func (s *SharedListings) Done(service *v1.Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.synced.Insert(service.UID)
	}
}

// EnsureFunc is a backend's Ensure for one Service. It may use applyTargets for a change of
// targets that does no harm if the listings are out of date, and uses apply for all others.
type EnsureFunc func(ctx context.Context, apply, applyTargets providers.Apply) (*v1.LoadBalancerStatus, error)

// Ensure first tries ensure on shared listings, with every change but those of targets
// refused. If that is not enough, or fails, it runs ensure on listings of its own.
func (s *SharedListings) Ensure(ctx context.Context, service *v1.Service, apply providers.Apply, ensure EnsureFunc) (*v1.LoadBalancerStatus, error) {
	defer s.Done(service)
	l, isNew := s.join(service.UID)
	alone := isNew && !l.atStart
	if alone || len(service.Status.LoadBalancer.Ingress) == 0 {
		return ensure(ctx, apply, apply) // It has nobody to share with so far, or is sure to need changes.
	}
	var refused atomic.Bool
	refuse := func(string, func() error) error {
		refused.Store(true)
		return errChangeNeeded
	}
	status, err := ensure(context.WithValue(ctx, listingsKey{}, l), refuse, apply)
	if err == nil && !refused.Load() {
		return status, nil
	}
	return ensure(ctx, apply, apply)
}

// SharesListings reports whether [Listing] may return what another sync has read.
func SharesListings(ctx context.Context) bool { return listingsOf(ctx) != nil }

// WithOwnListings returns a context under which [Listing] always reads.
func WithOwnListings(ctx context.Context) context.Context {
	return context.WithValue(ctx, listingsKey{}, nil)
}

func listingsOf(ctx context.Context) *listings {
	l, _ := ctx.Value(listingsKey{}).(*listings)
	return l
}

type listing[T any] struct {
	reading *SoftLock
	items   atomic.Pointer[[]T]
}

// Listing returns the result of read, or that of another sync's read with the same key.
// The caller may change the slice, but nothing that its items point to. Errors are not shared.
func Listing[T any](ctx context.Context, key string, read func() ([]T, error)) ([]T, error) {
	shared := listingsOf(ctx)
	if shared == nil {
		return read()
	}
	stored, _ := shared.byKey.LoadOrStore(key, &listing[T]{reading: NewSoftLock(maxListingWait)})
	l := stored.(*listing[T])
	if l.items.Load() == nil {
		defer l.reading.Lock(ctx)()
	}
	if l.items.Load() == nil {
		items, err := read()
		if err != nil {
			return nil, err
		}
		l.items.Store(&items)
	}
	return slices.Clone(*l.items.Load()), nil
}
