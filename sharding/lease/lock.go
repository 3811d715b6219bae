package lease

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/multiccm/multiccm/internal/notify"
)

// lock is the resourcelock.Interface that client-go's elector uses for one
// attempt at a term. Every write that succeeds extends the term, and every sign
// of another holder ends it. Only that elector's goroutine calls it.
type lock struct {
	elector *Elector
	config  LockConfig
	term    *Term
	lease   *coordinationv1.Lease // as last read or written

	// acquiredVersion is set before the term starts, and never again.
	acquiredVersion string
}

var _ resourcelock.Interface = (*lock)(nil)

func (l *lock) Identity() string   { return l.elector.Identity }
func (l *lock) Describe() string   { return l.config.Lease }
func (l *lock) RecordEvent(string) {}

// acquisitionObserved reports whether the Informer has seen the write that began the
// term, and so every earlier change of any Lease.
func (l *lock) acquisitionObserved() bool {
	lease := l.elector.Informer.record(l.config.Lease).lease
	return lease != nil && !notify.Newer(l.acquiredVersion, lease.ResourceVersion)
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := l.elector.requestContext(ctx)
	defer cancel()
	seen := l.elector.Informer.record(l.config.Lease)
	lease, err := l.elector.Leases.Get(ctx, l.config.Lease, metav1.GetOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) && !l.term.hasStarted() && l.elector.waitFor(seen) > 0 {
			l.term.end(errOtherHolder)
		}
		return nil, nil, err
	}
	l.lease = lease

	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	switch {
	case record.HolderIdentity == l.Identity():
	case l.term.hasStarted():
		l.term.end(errOtherHolder)
	case record.HolderIdentity == "" || seen.shows(lease) && seen.remaining() == 0:
		// client-go's elector would now wait for a whole lease duration. The
		// Informer has already done that, so show the Lease as free.
		record.HolderIdentity = ""
	default:
		l.term.end(errOtherHolder)
	}
	raw, err := json.Marshal(record)
	if err != nil {
		return nil, nil, fmt.Errorf("encoding the record of Lease %s: %w", l.config.Lease, err)
	}
	return record, raw, nil
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.config.Lease}}
	return l.write(ctx, lease, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.elector.Leases.Create(ctx, lease, metav1.CreateOptions{})
	})
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	lease := l.lease.DeepCopy()
	return l.write(ctx, lease, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.elector.Leases.Update(ctx, lease, metav1.UpdateOptions{})
	})
}

func (l *lock) write(ctx context.Context, lease *coordinationv1.Lease, record resourcelock.LeaderElectionRecord,
	send func(context.Context) (*coordinationv1.Lease, error),
) error {
	if err := l.term.Check(); err != nil {
		return err
	}
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	l.config.annotate(lease)

	ctx, cancel := l.elector.requestContext(ctx)
	defer cancel()
	sent := l.term.now()
	written, err := send(ctx)
	if err != nil {
		// After losing a race, go back to waiting on the Informer. client-go's
		// elector would sleep for a retry period, and miss an early release.
		if !l.term.hasStarted() && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)) {
			l.term.end(errOtherHolder)
		}
		return err
	}
	l.lease = written
	if l.acquiredVersion == "" {
		l.acquiredVersion = written.ResourceVersion
	}
	l.term.renew(sent)
	return nil
}
