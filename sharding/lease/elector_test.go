package lease

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const (
	namespace = "kube-system"
	leaseName = "multiccm-test"
)

var (
	pool cluster.Pool

	// glacial never runs out, and never retries or renews, so whatever happens under it is caused by an event.
	glacial = Timing{LeaseDuration: 4 * time.Hour, RenewDeadline: 3 * time.Hour, RetryPeriod: time.Hour}
	// busy renews all the time and never runs out.
	busy  = Timing{LeaseDuration: 4 * time.Hour, RenewDeadline: 3 * time.Hour, RetryPeriod: 50 * time.Millisecond}
	brief = Timing{LeaseDuration: 4 * time.Second, RenewDeadline: 3 * time.Second, RetryPeriod: 200 * time.Millisecond}
)

func TestMain(m *testing.M) { os.Exit(pool.Run(m)) }

// replica competes until stop is called or the test ends.
type replica struct {
	*Elector
	terms chan *Term
	stop  func()
}

type replicaOptions struct {
	timing Timing
	via    string
	wrap   transport.WrapperFunc

	// wasHeld and successor are those of the LockConfig.
	wasHeld   bool
	successor string

	// windDown runs as the last part of each term's work.
	windDown func(*Term)
}

func startReplica(t *testing.T, c *cluster.Cluster, name string, opts replicaOptions) *replica {
	t.Helper()
	config, err := c.ConfigFor(cluster.User{Name: name, Admin: true, Via: opts.via})
	if err != nil {
		t.Fatal(err)
	}
	config.Wrap(opts.wrap)
	client := kubernetes.NewForConfigOrDie(config)
	informer, err := NewInformer(client, namespace)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	r := &replica{
		Elector: &Elector{Leases: client.CoordinationV1().Leases(namespace), Informer: informer, Identity: name, Timing: opts.timing},
		terms:   make(chan *Term, 100),
		stop:    func() { cancel(); running.Wait() },
	}
	t.Cleanup(r.stop)
	running.Go(func() { informer.Run(ctx) })
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	lock := LockConfig{Lease: leaseName, Publish: func(annotations map[string]string) { annotations["publisher"] = name }}
	lock.WasHeld = func() bool { return opts.wasHeld }
	lock.Successor = func() string { return opts.successor }
	running.Go(func() {
		err := r.Run(ctx, lock, func(ctx context.Context, term *Term) {
			r.terms <- term
			<-ctx.Done()
			if opts.windDown != nil {
				opts.windDown(term)
			}
		})
		if err != nil {
			t.Error(err)
		}
	})
	return r
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(cluster.Timeout):
		t.Fatalf("timed out waiting for %s", what)
		panic("unreachable")
	}
}

func awaitLease(t *testing.T, c *cluster.Cluster, what string, holds func(*coordinationv1.Lease) bool) (lease *coordinationv1.Lease) {
	t.Helper()
	cluster.Eventually(t, what, func(ctx context.Context) (err error) {
		if lease, err = c.Client.CoordinationV1().Leases(namespace).Get(ctx, leaseName, metav1.GetOptions{}); err == nil && !holds(lease) {
			err = fmt.Errorf("the Lease is %+v", lease.Spec)
		}
		return err
	})
	return lease
}

func awaitRenewal(t *testing.T, c *cluster.Cluster, holder string) {
	t.Helper()
	now := metav1.NowMicro()
	awaitLease(t, c, "a renewal by "+holder, func(l *coordinationv1.Lease) bool { return holderOf(l) == holder && now.Before(l.Spec.RenewTime) })
}

func TestAStandbyTakesOverAtTheReleaseAndNotBefore(t *testing.T) {
	c := pool.Get(t)
	windingDown, finish := make(chan *Term, 1), make(chan struct{})
	leader := startReplica(t, c, "leader", replicaOptions{timing: busy, windDown: func(term *Term) { windingDown <- term; <-finish }})
	first := receive(t, "the leader's term", leader.terms)
	standby := startReplica(t, c, "standby", replicaOptions{timing: glacial})

	go leader.stop()
	receive(t, "the work to be cancelled", windingDown)
	awaitRenewal(t, c, "leader")
	if err := first.Check(); err != nil || len(standby.terms) > 0 {
		t.Errorf("the term must last until the work has stopped: %v", err)
	}

	close(finish)
	receive(t, "the standby's term", standby.terms)
	if first.Check() == nil {
		t.Error("two terms overlap")
	}
	awaitLease(t, c, "the standby's annotation", func(l *coordinationv1.Lease) bool { return l.Annotations["publisher"] == "standby" })
}

func TestAPartitionedLeaderStopsFirstAndStandsByAfterwards(t *testing.T) {
	c := pool.Get(t)
	relay := faultproxy.NewRelayForTest(t, c.Addr())
	leader := startReplica(t, c, "leader", replicaOptions{timing: brief, via: relay.Addr()})
	term := receive(t, "the leader's term", leader.terms)
	// With a retry period of an hour, only the Informer's own count can wake it.
	standby := startReplica(t, c, "standby", replicaOptions{timing: glacial})

	relay.Cut()
	receive(t, "the standby's term", standby.terms)
	if err := term.Check(); !errors.Is(err, errExpired) {
		t.Errorf("the old term: got %v, want it to have run out", err)
	}

	relay.Heal()
	cluster.Eventually(t, "the old leader to see the new", func(context.Context) error {
		if holder := holderOf(leader.Informer.Get(leaseName)); holder != "standby" {
			return fmt.Errorf("it sees %q", holder)
		}
		return nil
	})
	standby.stop()
	awaitRenewal(t, c, "leader")
}

func TestSeeingAnotherHolderEndsTheTermAndSparesTheirLease(t *testing.T) {
	for name, timing := range map[string]Timing{"between renewals": glacial, "while renewing": busy} {
		t.Run(name, func(t *testing.T) {
			c := pool.Get(t)
			leader := startReplica(t, c, "leader", replicaOptions{timing: timing})
			term := receive(t, "the leader's term", leader.terms)

			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
				lease := awaitLease(t, c, "the Lease", func(*coordinationv1.Lease) bool { return true })
				lease.Spec.HolderIdentity = ptr.To("rival")
				_, err := c.Client.CoordinationV1().Leases(namespace).Update(t.Context(), lease, metav1.UpdateOptions{})
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			receive(t, "the term's end", term.done)
			leader.stop()

			lease := awaitLease(t, c, "the Lease", func(*coordinationv1.Lease) bool { return true })
			if !errors.Is(term.Check(), errOtherHolder) || holderOf(lease) != "rival" {
				t.Errorf("the term ended with %v, and the holder is %q", term.Check(), holderOf(lease))
			}
		})
	}
}

func TestADeletedLeaseStaysWithItsHolder(t *testing.T) {
	c := pool.Get(t)
	slow := busy
	slow.RetryPeriod = 2 * time.Second // Time enough for the standby to slip in, if it would.
	leader := startReplica(t, c, "leader", replicaOptions{timing: slow})
	term := receive(t, "the leader's term", leader.terms)
	standby := startReplica(t, c, "standby", replicaOptions{timing: busy})

	if err := c.Client.CoordinationV1().Leases(namespace).Delete(t.Context(), leaseName, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	awaitRenewal(t, c, "leader")
	if err := term.Check(); err != nil || len(standby.terms) > 0 {
		t.Errorf("the leader's term: %v; the standby's terms: %d", err, len(standby.terms))
	}
}

// The leader is cut off in these cases, so it cannot notice what an operator does to its Lease.
func TestNoTermBeginsBeforeThatOfALeaderWhoseLeaseWasTamperedWithHasEnded(t *testing.T) {
	for name, takeOver := range map[string]func(*testing.T, *cluster.Cluster) *replica{
		"deleted, before the standby starts": func(t *testing.T, c *cluster.Cluster) *replica {
			if err := c.Client.CoordinationV1().Leases(namespace).Delete(t.Context(), leaseName, metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			return startReplica(t, c, "standby", replicaOptions{timing: brief, wasHeld: true})
		},
		"its holder cleared": func(t *testing.T, c *cluster.Cluster) *replica {
			standby := startReplica(t, c, "standby", replicaOptions{timing: brief})
			patch := []byte(`{"spec":{"holderIdentity":""}}`)
			if _, err := c.Client.CoordinationV1().Leases(namespace).Patch(t.Context(), leaseName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				t.Fatal(err)
			}
			return standby
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := pool.Get(t)
			relay := faultproxy.NewRelayForTest(t, c.Addr())
			leader := startReplica(t, c, "leader", replicaOptions{timing: brief, via: relay.Addr()})
			term := receive(t, "the leader's term", leader.terms)
			relay.Cut()
			receive(t, "the standby's term", takeOver(t, c).terms)
			if term.Check() == nil {
				t.Error("two terms overlap")
			}
		})
	}
}

func TestALeasePassesToItsSuccessorWithoutEverBeingFree(t *testing.T) {
	c := pool.Get(t)
	leader := startReplica(t, c, "leader", replicaOptions{timing: glacial, successor: "heir"})
	receive(t, "the leader's term", leader.terms)
	other := startReplica(t, c, "other", replicaOptions{timing: busy})
	leader.stop()
	awaitLease(t, c, "the Lease to name the heir", func(l *coordinationv1.Lease) bool { return holderOf(l) == "heir" })

	heir := startReplica(t, c, "heir", replicaOptions{timing: glacial})
	receive(t, "the heir's term", heir.terms)
	if len(other.terms) > 0 {
		t.Error("another process has had a term")
	}
}

func TestWorkThatWillNotStopLosesTheLeaseByExpiry(t *testing.T) {
	c := pool.Get(t)
	stuck := make(chan struct{})
	defer close(stuck)
	leader := startReplica(t, c, "leader", replicaOptions{timing: brief, windDown: func(*Term) { <-stuck }})
	term := receive(t, "the leader's term", leader.terms)
	standby := startReplica(t, c, "standby", replicaOptions{timing: glacial})

	go leader.stop()
	receive(t, "the standby's term", standby.terms)
	if term.Check() == nil {
		t.Error("two terms overlap")
	}
}

func TestTheLoserOfARaceTakesOverWhenTheWinnerReleases(t *testing.T) {
	for name, exists := range map[string]bool{"for a new Lease": false, "for a released Lease": true} {
		t.Run(name, func(t *testing.T) {
			c := pool.Get(t)
			if exists {
				first := startReplica(t, c, "first", replicaOptions{timing: glacial})
				receive(t, "the first term", first.terms)
				first.stop()
			}
			writing, overtaken := make(chan struct{}, 100), make(chan struct{})
			holdWrites := func(next http.RoundTripper) http.RoundTripper {
				return promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
					if req.Method == http.MethodGet {
						return next.RoundTrip(req)
					}
					writing <- struct{}{}
					select {
					case <-overtaken:
					case <-req.Context().Done():
					}
					return next.RoundTrip(req)
				})
			}
			loser := startReplica(t, c, "loser", replicaOptions{timing: glacial, wrap: holdWrites})
			receive(t, "the loser's write", writing)
			winner := startReplica(t, c, "winner", replicaOptions{timing: glacial})
			receive(t, "the winner's term", winner.terms)
			close(overtaken)

			winner.stop()
			receive(t, "the loser's term", loser.terms)
		})
	}
}

func TestTimingValidate(t *testing.T) {
	const s = time.Second
	for timing, valid := range map[Timing]bool{
		{15 * s, 10 * s, 2 * s}:     true,
		{137 * s, 107 * s, 26 * s}:  true,
		{15*s + s/2, 10 * s, 2 * s}: false,
		{10 * s, 10 * s, 2 * s}:     false,
		{15 * s, 10 * s, 9 * s}:     false,
		{15 * s, 10 * s, 0}:         false,
	} {
		if err := timing.Validate(); (err == nil) != valid {
			t.Errorf("%+v: got %v", timing, err)
		}
	}
}
