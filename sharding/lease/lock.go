package lease

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// lock is the elector's view of the Lease for one attempt at a term. Every
// write that succeeds extends the term, and every sign of a rival ends it.
// Only the elector's goroutine calls it.
type lock struct {
	campaign *Campaign
	seat     Seat
	term     *Term
	lease    *coordinationv1.Lease // as last read or written

	// acquiredVersion is set before the term starts, and never again.
	acquiredVersion string
}

var _ resourcelock.Interface = (*lock)(nil)

func (l *lock) Identity() string   { return l.campaign.Identity }
func (l *lock) Describe() string   { return l.seat.Lease }
func (l *lock) RecordEvent(string) {}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := l.campaign.requestContext(ctx)
	defer cancel()
	seen := l.campaign.Directory.sighting(l.seat.Lease)
	lease, err := l.campaign.Leases.Get(ctx, l.seat.Lease, metav1.GetOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) && !l.term.hasStarted() && l.campaign.waitFor(seen) > 0 {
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
		// A new elector would wait out a whole duration of its own. The
		// Directory has done that already.
		record.HolderIdentity = ""
	default:
		l.term.end(errOtherHolder)
	}
	raw, err := json.Marshal(record)
	if err != nil {
		return nil, nil, fmt.Errorf("encoding the record of Lease %s: %w", l.seat.Lease, err)
	}
	return record, raw, nil
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.seat.Lease}}
	return l.write(ctx, lease, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.campaign.Leases.Create(ctx, lease, metav1.CreateOptions{})
	})
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	lease := l.lease.DeepCopy()
	return l.write(ctx, lease, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.campaign.Leases.Update(ctx, lease, metav1.UpdateOptions{})
	})
}

func (l *lock) write(ctx context.Context, lease *coordinationv1.Lease, record resourcelock.LeaderElectionRecord,
	send func(context.Context) (*coordinationv1.Lease, error),
) error {
	if err := l.term.Check(); err != nil {
		return err
	}
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	l.seat.annotate(lease)

	ctx, cancel := l.campaign.requestContext(ctx)
	defer cancel()
	sent := l.term.now()
	written, err := send(ctx)
	if err != nil {
		// The loser of a race goes back to the watch. The elector would sleep
		// through a release by the winner.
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
