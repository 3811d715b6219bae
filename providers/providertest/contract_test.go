package providertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

func memoryFixture(cloud *Cloud, destroyed providers.State) Fixture {
	created := 0
	become := func(state providers.State) func(testing.TB, *v1.Node) {
		return func(_ testing.TB, node *v1.Node) { cloud.SetState(node.Name, state) }
	}
	return Fixture{
		Type:     cloud.Type(),
		AbsentID: cloud.ProviderID("absent"),
		Create: func(testing.TB) (withID, withoutID *v1.Node) {
			created++
			id := fmt.Sprint("m", created)
			addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: id}}
			cloud.Put(Instance{ID: id, HostName: id, Machine: providers.Machine{Addresses: addresses}})
			withoutID = &v1.Node{}
			withoutID.Name = id
			withID = withoutID.DeepCopy()
			withID.Spec.ProviderID = cloud.ProviderID(id)
			return withID, withoutID
		},
		Stop:    become(providers.Stopped),
		Destroy: become(destroyed),
		CutOff: func(testing.TB) func() {
			fail := func(err error) { cloud.FailProbe(err); cloud.FailLookup(err) }
			fail(errors.New("unreachable"))
			return func() { fail(nil) }
		},
	}
}

func TestCloudKeepsTheContract(t *testing.T) {
	for _, destroyed := range []providers.State{providers.Terminated, providers.Vanished, providers.NotFound} {
		t.Run(destroyed.String(), func(t *testing.T) { Run(t, memoryFixture(NewCloud("memory"), destroyed)) })
	}
}

// failureRecorder collects a check's failures in place of the test that runs it.
type failureRecorder struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (v *failureRecorder) Error(args ...any)                 { v.failures = append(v.failures, fmt.Sprint(args...)) }
func (v *failureRecorder) Errorf(format string, args ...any) { v.Error(fmt.Sprintf(format, args...)) }
func (v *failureRecorder) Fatal(args ...any)                 { v.Error(args...); runtime.Goexit() }
func (v *failureRecorder) Fatalf(format string, args ...any) { v.Fatal(fmt.Sprintf(format, args...)) }
func (v *failureRecorder) Cleanup(f func())                  { v.cleanups = append(v.cleanups, f) }

func failuresOf(t *testing.T, fixture Fixture, run func(*checker)) string {
	t.Helper()
	v := &failureRecorder{TB: t}
	var group sync.WaitGroup
	group.Go(func() { run(newChecker(v, fixture)) })
	group.Wait()
	for _, cleanup := range slices.Backward(v.cleanups) {
		cleanup()
	}
	return strings.Join(v.failures, "\n")
}

type (
	answerFunc = func(int, providers.Result)
	defect     func(*Cloud, *Fixture)
)

// onAnswer passes each of the cloud's answers through f.
func onAnswer(f func(int, providers.Query, providers.Result, answerFunc)) defect {
	return func(cloud *Cloud, _ *Fixture) {
		cloud.Intercept(func(ctx context.Context, queries []providers.Query, answer answerFunc, next LookupFunc) {
			next(ctx, queries, func(i int, result providers.Result) { f(i, queries[i], result, answer) })
		})
	}
}

func mistaking(state providers.State, wrong providers.Result) defect {
	return onAnswer(func(i int, _ providers.Query, result providers.Result, answer answerFunc) {
		if result.State == state {
			result = wrong
		}
		answer(i, result)
	})
}

func onOptions(change func(*providers.Options)) defect {
	return func(cloud *Cloud, f *Fixture) {
		f.Type.New = func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			change(&opts)
			return cloud.newBackend(ctx, opts)
		}
	}
}

// fixedScopeChecker gives one answer without asking the cloud.
type fixedScopeChecker struct {
	providers.Backend
	shows bool
}

func (c fixedScopeChecker) ShowsAnyMachine(context.Context, string) (bool, error) {
	return c.shows, nil
}

func showing(shows bool) defect {
	return func(cloud *Cloud, f *Fixture) {
		f.Type.New = func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
			backend, err := cloud.newBackend(ctx, opts)
			return fixedScopeChecker{backend, shows}, err
		}
	}
}

func TestABackendNeedsNoOptionalPart(t *testing.T) {
	cloud := NewCloud("memory")
	fixture := memoryFixture(cloud, providers.Terminated)
	fixture.Type.New = func(ctx context.Context, opts providers.Options) (providers.Backend, error) {
		backend, err := cloud.newBackend(ctx, opts)
		return struct{ providers.Backend }{backend}, err
	}
	Run(t, fixture)
}

func TestCloudShowsAnyMachineThatALookupCouldSee(t *testing.T) {
	cloud := NewCloud("memory")
	backend := NewOptions(t, "").Open(cloud.Type()).(providers.ScopeChecker)
	cloud.Put(Instance{ID: "m"})
	for state, want := range map[providers.State]bool{
		providers.Running: true, providers.Stopped: true, providers.Terminated: true, providers.Vanished: false, providers.NotFound: false,
	} {
		cloud.SetState("m", state)
		if got, err := backend.ShowsAnyMachine(t.Context(), "memory-scope"); got != want || err != nil {
			t.Errorf("with one machine that is %v: got %t, %v", state, got, err)
		}
	}
}

func parsing(parse func(string) (string, error)) defect {
	return func(_ *Cloud, f *Fixture) { f.Type.ParseID = parse }
}

func TestTheContractCatchesABackendThat(t *testing.T) {
	notFound := providers.Result{State: providers.NotFound, Searched: []string{"memory-scope"}}
	first := providers.Result{State: providers.Running, Machine: providers.Machine{ProviderID: "memory://m1", Scope: "memory-scope"}}
	type classifier = func(*http.Request) providers.Call
	for name, tc := range map[string]struct {
		defect defect
		check  func(*checker)
		want   string
	}{
		"takes an outage for absence": {mistaking(providers.Unknown, notFound), checkOutage, "in an outage, query 0 is not found"},
		"takes an outage for refusal": {mistaking(providers.Unknown, providers.Result{Err: providers.ErrRejected}), checkOutage, "blames the credentials"},
		"loses stopped machines":      {mistaking(providers.Stopped, notFound), checkStopped, "a stopped machine is not found"},
		"claims any machine":          {mistaking(providers.NotFound, first), checkClaims, "resembles no machine is running"},
		"remembers dead machines":     {mistaking(providers.Terminated, first), checkDestroyed, "a destroyed machine is running"},
		"describes no machine":        {mistaking(providers.Running, providers.Result{State: providers.Running}), checkBatches, "lacks a providerID"},
		"hides where it searched":     {mistaking(providers.NotFound, providers.Result{State: providers.NotFound}), checkAbsent, "no searched scope"},
		"accepts every providerID":    {parsing(func(id string) (string, error) { return id + "!", nil }), checkShapes, "want ErrForeignID"},
		"panics on a bare providerID": {parsing(func(id string) (string, error) { return strings.Split(id, "://")[1], nil }), checkShapes, "panicked"},
		"answers twice": {onAnswer(func(i int, _ providers.Query, result providers.Result, answer answerFunc) {
			answer(i, result)
			answer(i, result)
		}), checkRunning, "answered twice"},
		"changes the Node": {onAnswer(func(i int, query providers.Query, result providers.Result, answer answerFunc) {
			query.Node.Spec.Unschedulable = true
			answer(i, result)
		}), checkRunning, "changed a Node"},
		"answers late": {func(cloud *Cloud, _ *Fixture) {
			earlier := func(int, providers.Result) {}
			cloud.Intercept(func(ctx context.Context, queries []providers.Query, answer answerFunc, next LookupFunc) {
				earlier(0, notFound)
				earlier = answer
				next(ctx, queries, answer)
			})
		}, checkStopped, "after it had returned"},
		"ignores its context": {func(cloud *Cloud, _ *Fixture) {
			cloud.Intercept(func(ctx context.Context, queries []providers.Query, answer answerFunc, next LookupFunc) {
				next(context.WithoutCancel(ctx), queries, answer)
			})
		}, checkCancelled, "cancelled, query 0 is running"},
		"never returns": {func(cloud *Cloud, _ *Fixture) {
			cloud.Intercept(func(ctx context.Context, _ []providers.Query, _ answerFunc, _ LookupFunc) { <-ctx.Done() })
		}, func(ck *checker) {
			ck.waitTimeout = time.Millisecond
			checkRunning(ck)
		}, "Lookup did not return"},
		"ignores AdmitScope": {onOptions(func(opts *providers.Options) {
			opts.AdmitScope = func(_, _ string) error { return nil }
		}), checkRefusedScope, "scope refused, query 0 is running"},
		"goes around Guard": {onOptions(func(opts *providers.Options) {
			opts.Guard = func(next http.RoundTripper, _ classifier) http.RoundTripper { return next }
		}), checkGuard, "Guard saw 0 requests"},
		"has a second, unguarded client": {func(cloud *Cloud, f *Fixture) {
			f.Requests = func() int { return 3 * len(cloud.Batches()) }
		}, checkGuard, "Guard saw 2 requests, and the cloud 3"},
		"shows machines whatever happens":    {showing(true), checkScopeChecker, "in an outage, ShowsAnyMachine = true"},
		"takes an outage for an empty scope": {showing(false), checkScopeChecker, "in an outage, ShowsAnyMachine = false, <nil>"},
		"writes during a lookup": {onOptions(func(opts *providers.Options) {
			guard := opts.Guard
			opts.Guard = func(next http.RoundTripper, _ classifier) http.RoundTripper {
				return guard(next, func(*http.Request) providers.Call { return providers.Call{Operation: "Tag", Write: true} })
			}
		}), checkRunning, "want only named reads"},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := NewCloud("memory")
			fixture := memoryFixture(cloud, providers.Terminated)
			tc.defect(cloud, &fixture)
			if got := failuresOf(t, fixture, tc.check); !strings.Contains(got, tc.want) {
				t.Errorf("the check reported %q, want %q", got, tc.want)
			}
		})
	}
}
