package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/notify"
)

// Timing holds the stock --leader-elect-* durations.
type Timing struct {
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Validate reports a timing under which two terms could overlap, or none last.
func (t Timing) Validate() error {
	switch {
	case t.LeaseDuration%time.Second != 0:
		return errors.New("the lease duration must be whole seconds, since a Lease stores no fractions")
	case t.RetryPeriod <= 0:
		return errors.New("the retry period must be positive")
	case t.RenewDeadline >= t.LeaseDuration:
		return errors.New("the renew deadline must be shorter than the lease duration")
	case float64(t.RenewDeadline) <= leaderelection.JitterFactor*float64(t.RetryPeriod):
		return fmt.Errorf("the renew deadline must be more than %g times the retry period", leaderelection.JitterFactor)
	}
	return nil
}

// Campaign competes for Leases on behalf of one process.
type Campaign struct {
	// Leases should have a client of its own, so that no burst delays a renewal.
	Leases    coordinationclient.LeaseInterface
	Directory *Directory

	// Identity is unique to the process.
	Identity string
	Timing
}

// Seat is a Lease to hold.
type Seat struct {
	Lease string

	// Publish, if set, edits the Lease's annotations with every write.
	Publish func(annotations map[string]string)
}

func (s Seat) annotate(lease *coordinationv1.Lease) {
	if s.Publish == nil {
		return
	}
	if lease.Annotations == nil {
		lease.Annotations = map[string]string{}
	}
	s.Publish(lease.Annotations)
}

// Serve runs work once for each term that it wins, until ctx ends. The context
// of work ends with the term or with ctx, and work must not return before that.
// Serve returns after work has, and after releasing the Lease.
func (c *Campaign) Serve(ctx context.Context, seat Seat, work func(context.Context, *Term)) error {
	for c.awaitVacancy(ctx, seat.Lease) {
		before := c.Directory.sighting(seat.Lease)
		if err := c.attempt(ctx, seat, work); err != nil {
			return err
		}
		// A lost race means that the Directory is behind. Let it catch up.
		pause, cancel := context.WithTimeout(ctx, c.RetryPeriod)
		c.Directory.changed.Await(pause, func() bool { return c.Directory.sighting(seat.Lease) != before })
		cancel()
	}
	return nil
}

// waitFor returns how long a Lease is closed to this process.
func (c *Campaign) waitFor(seen sighting) time.Duration {
	if seen.lease != nil && holderOf(seen.lease) == c.Identity {
		return 0
	}
	return seen.remaining()
}

func (c *Campaign) awaitVacancy(ctx context.Context, name string) bool {
	for {
		changed := c.Directory.Changed()
		wait := c.waitFor(c.Directory.sighting(name))
		if alive := notify.Sleep(ctx, clock.RealClock{}, wait, changed); !alive || wait == 0 {
			return alive
		}
	}
}

// attempt tries once to win a term, and serves it. The way down is: stop the
// work while still renewing, end the term, stop renewing, release.
func (c *Campaign) attempt(ctx context.Context, seat Seat, work func(context.Context, *Term)) error {
	term := newTerm(systemClocks(), c.RenewDeadline)
	stopElector, err := c.startElector(ctx, &lock{campaign: c, seat: seat, term: term})
	if err != nil {
		return err
	}
	resign := sync.OnceFunc(func() {
		term.end(errResigned)
		stopElector()
	})

	select {
	case <-term.started:
		c.serveTerm(ctx, seat.Lease, term, work, resign)
	case <-term.done:
		resign()
		return nil
	case <-ctx.Done():
		resign()
	}
	if err := c.release(context.WithoutCancel(ctx), seat); err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the Lease, so it will run out", "lease", seat.Lease)
	}
	return nil
}

// startElector renews until the returned function is called, whatever becomes of ctx.
func (c *Campaign) startElector(ctx context.Context, l *lock) (stop func(), err error) {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          l,
		Name:          l.seat.Lease,
		LeaseDuration: c.LeaseDuration,
		RenewDeadline: c.RenewDeadline,
		RetryPeriod:   c.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {},
			OnStoppedLeading: func() { l.term.end(errExpired) },
		},
	})
	if err != nil {
		return nil, fmt.Errorf("campaigning for Lease %s: %w", l.seat.Lease, err)
	}
	// The elector's progress reports repeat ours; its errors are kept.
	ctx, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.FromContext(ctx).V(3)))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(ctx) })
	running.Go(func() { c.watchForRival(ctx, l) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}

// watchForRival ends a term as soon as the Directory shows a later version of
// the Lease with another holder. The next renewal would notice too, but later.
func (c *Campaign) watchForRival(ctx context.Context, l *lock) {
	select {
	case <-l.term.started:
	case <-ctx.Done():
		return
	}
	displaced := c.Directory.changed.Await(ctx, func() bool {
		lease := c.Directory.Get(l.seat.Lease)
		if lease == nil || holderOf(lease) == c.Identity {
			return false
		}
		order, err := resourceversion.CompareResourceVersion(lease.ResourceVersion, l.acquiredVersion)
		return err == nil && order > 0
	})
	if displaced {
		l.term.end(errOtherHolder)
	}
}

func (c *Campaign) serveTerm(ctx context.Context, name string, term *Term, work func(context.Context, *Term), resign func()) {
	logger := klog.FromContext(ctx).WithValues("lease", name)
	logger.Info("Term started")
	workCtx, stopWork := context.WithCancel(ctx)
	joined := make(chan struct{})
	go func() {
		defer close(joined)
		work(workCtx, term)
	}()

	select {
	case <-term.done:
	case <-ctx.Done():
	}
	stopWork()
	// Work that will not stop must not keep the Lease from others for ever.
	notify.Sleep(context.WithoutCancel(ctx), clock.RealClock{}, c.RenewDeadline, joined)
	resign()
	<-joined
	logger.Info("Term ended", "cause", term.Check())
}

// release clears the holder by compare-and-set, so never a successor's.
func (c *Campaign) release(ctx context.Context, seat Seat) error {
	ctx, cancel := c.requestContext(ctx)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := c.Leases.Get(ctx, seat.Lease, metav1.GetOptions{})
		if err != nil || holderOf(lease) != c.Identity {
			return err
		}
		seat.annotate(lease)
		lease.Spec.HolderIdentity = ptr.To("")
		lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
		_, err = c.Leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// requestContext leaves time for a second try after a request that hangs.
func (c *Campaign) requestContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(time.Second, c.RenewDeadline/2))
}
