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

// Validate returns an error for durations under which two terms could overlap,
// or under which a leader could not renew in time.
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

// Elector takes part in leader elections on behalf of one process. One Elector
// can run for several Leases at once.
type Elector struct {
	// Leases should have a connection of its own, so that a burst of other
	// requests cannot delay a renewal.
	Leases coordinationclient.LeaseInterface

	// Informer must watch the same namespace, and must have synced.
	Informer *Informer

	// Identity is unique to the process.
	Identity string
	Timing
}

// LockConfig describes a Lease to compete for.
type LockConfig struct {
	// Lease is its name.
	Lease string

	// Publish, if set, edits the Lease's annotations with every write.
	Publish func(annotations map[string]string)

	// WasHeld, if set, reports whether there is a sign that the Lease has had a
	// holder. If it then does not exist, it may just have been deleted, and its holder
	// may still be acting. So the Elector lets a lease duration pass before it creates it.
	WasHeld func() bool

	// Successor, if set, is asked at the release. If it returns an identity, the
	// Lease passes straight to that process, so that no other can take it in between.
	Successor func() string
}

func (c LockConfig) annotate(lease *coordinationv1.Lease) {
	if c.Publish == nil {
		return
	}
	if lease.Annotations == nil {
		lease.Annotations = map[string]string{}
	}
	c.Publish(lease.Annotations)
}

// Run competes for the Lease until ctx ends, and calls work once for each term
// that it wins. The context of work ends with the term or with ctx, and work
// must not return before that. By the time that work is called, the Informer is at
// least as new as the winning of the Lease. Run returns once work has returned and the Lease
// is released.
func (e *Elector) Run(ctx context.Context, config LockConfig, work func(context.Context, *Term)) error {
	start := time.Now()
	for e.waitUntilFree(ctx, config, start) {
		before := e.Informer.record(config.Lease)
		if err := e.attempt(ctx, config, work); err != nil {
			return err
		}
		// A lost race means that the Informer is behind. Let it catch up.
		pause, cancel := context.WithTimeout(ctx, e.RetryPeriod)
		e.Informer.changed.Await(pause, func() bool { return e.Informer.record(config.Lease) != before })
		cancel()
	}
	return nil
}

// waitFor returns how long this process must wait before it may take a Lease.
func (e *Elector) waitFor(seen observedRecord) time.Duration {
	if seen.holder == e.Identity {
		return 0
	}
	return seen.remaining()
}

// waitUntilFree returns false if ctx ends first. start is when this process began to compete.
func (e *Elector) waitUntilFree(ctx context.Context, config LockConfig, start time.Time) bool {
	for {
		changed := e.Informer.Changed()
		seen := e.Informer.record(config.Lease)
		wait := e.waitFor(seen)
		if seen.lease == nil && config.WasHeld != nil && config.WasHeld() {
			wait = max(0, e.LeaseDuration-time.Since(start))
		}
		alive := notify.Sleep(ctx, clock.RealClock{}, wait, changed)
		if !alive || wait == 0 {
			return alive
		}
	}
}

// attempt tries once to acquire the Lease, and runs work if it does.
//
// It shuts down in this order: stop the work while still renewing, end the
// term, stop renewing, release the Lease. So no successor can start while this
// process still writes.
func (e *Elector) attempt(ctx context.Context, config LockConfig, work func(context.Context, *Term)) error {
	term := newTerm(systemClocks(), e.RenewDeadline)
	l := &lock{elector: e, config: config, term: term}
	stopRenewing, err := e.startRenewing(ctx, l)
	if err != nil {
		return err
	}
	stepDown := sync.OnceFunc(func() {
		term.end(errReleased)
		stopRenewing()
	})

	select {
	case <-term.started:
		e.runTerm(ctx, l, work, stepDown)
	case <-term.done:
		stepDown()
		return nil
	case <-ctx.Done():
		stepDown()
	}
	if err := e.release(context.WithoutCancel(ctx), config); err != nil {
		klog.FromContext(ctx).Error(err, "Could not release the Lease, so it will run out", "lease", config.Lease)
	}
	return nil
}

// startRenewing runs client-go's elector, which acquires and renews the Lease.
// It goes on after ctx ends, until the returned function is called.
func (e *Elector) startRenewing(ctx context.Context, l *lock) (stop func(), err error) {
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          l,
		Name:          l.config.Lease,
		LeaseDuration: e.LeaseDuration,
		RenewDeadline: e.RenewDeadline,
		RetryPeriod:   e.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {},
			OnStoppedLeading: func() { l.term.end(errExpired) },
		},
	})
	if err != nil {
		return nil, fmt.Errorf("competing for Lease %s: %w", l.config.Lease, err)
	}
	// client-go's progress messages repeat ours, so they move to --v=3. Its errors stay.
	ctx, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.FromContext(ctx).V(3)))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(ctx) })
	running.Go(func() { e.watchForNewHolder(ctx, l) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}

// watchForNewHolder ends a term as soon as the Informer shows a later version of
// the Lease with another holder. The next renewal would notice too, but later.
func (e *Elector) watchForNewHolder(ctx context.Context, l *lock) {
	select {
	case <-l.term.started:
	case <-ctx.Done():
		return
	}
	displaced := e.Informer.changed.Await(ctx, func() bool {
		lease := e.Informer.Get(l.config.Lease)
		return lease != nil && holderOf(lease) != e.Identity && notify.Newer(lease.ResourceVersion, l.acquiredVersion)
	})
	if displaced {
		l.term.end(errOtherHolder)
	}
}

func (e *Elector) runTerm(ctx context.Context, l *lock, work func(context.Context, *Term), stepDown func()) {
	term := l.term
	logger := klog.FromContext(ctx).WithValues("lease", l.config.Lease)
	logger.Info("Term started")
	workCtx, stopWork := context.WithCancel(ctx)
	joined := make(chan struct{})
	go func() {
		defer close(joined)
		if e.Informer.changed.Await(workCtx, l.acquisitionObserved) {
			work(workCtx, term)
		}
	}()

	select {
	case <-term.done:
	case <-ctx.Done():
	}
	stopWork()
	// Work that will not stop must not keep the Lease from others for ever.
	notify.Sleep(context.WithoutCancel(ctx), clock.RealClock{}, e.RenewDeadline, joined)
	stepDown()
	<-joined
	logger.Info("Term ended", "cause", term.Check())
}

// release clears the Lease's holder, or names its successor. The update names a resourceVersion, so it
// cannot clear a successor.
func (e *Elector) release(ctx context.Context, config LockConfig) error {
	ctx, cancel := e.requestContext(ctx)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := e.Leases.Get(ctx, config.Lease, metav1.GetOptions{})
		if err != nil || holderOf(lease) != e.Identity {
			return err
		}
		config.annotate(lease)
		lease.Spec.HolderIdentity = ptr.To("")
		if config.Successor != nil {
			lease.Spec.HolderIdentity = ptr.To(config.Successor())
		}
		lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
		_, err = e.Leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// requestContext limits one request to half of the renew deadline, which leaves
// time for a second try after one that hangs.
func (e *Elector) requestContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(time.Second, e.RenewDeadline/2))
}
