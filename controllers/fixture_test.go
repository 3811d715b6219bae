package controllers

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const user = "controllers"

var pool cluster.Pool

func TestMain(m *testing.M) { os.Exit(pool.Run(m)) }

// fixture is one shard's controllers between a real API server and a cloud in
// memory. They never poll, so whatever they do is caused by an event.
type fixture struct {
	*testing.T
	cluster *cluster.Cluster
	cloud   *providertest.Cloud
	config  Config
	clock   skewedClock
}

func newFixture(t *testing.T) *fixture {
	r := &fixture{T: t, cluster: pool.Get(t), cloud: providertest.NewCloud("sky")}
	kube, err := r.cluster.ConfigFor(cluster.User{Name: user, Admin: true})
	r.must(err)
	shard := sharding.Shard{Name: "sky", Type: r.cloud.Type(), Selector: labels.Everything()}
	r.config = Config{
		Settings: Settings{
			Node: true, Lifecycle: true, NodeWorkers: 4, LifecycleWorkers: 4, PollPeriod: time.Hour, RefreshPeriod: time.Hour,
			NodeDeletion: true, NotFoundGrace: time.Second, NotFoundLimit: "20%",
		},
		Clock:   &r.clock,
		Backend: providertest.NewOptions(t, "").Open(shard.Type),
		View:    func() sharding.View { return sharding.View{Shard: shard, Peers: sharding.Peers{}, Now: time.Now()} },
	}
	r.config.Writer, err = NewWriter("sky", kube, prometheus.NewRegistry())
	r.must(err)
	return r
}

func (r *fixture) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// withoutFeed hides the cloud's change feed.
func (r *fixture) withoutFeed() { r.config.Backend = struct{ providers.Backend }{r.config.Backend} }

// start runs a term until stop is called or the test ends.
func (r *fixture) start() (stop func()) {
	config := r.config
	var err error
	config.Caches, err = NewCaches(r.cluster.Config, []providers.Type{r.cloud.Type()})
	r.must(err)
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	running.Go(func() { config.Caches.Run(ctx) })
	cache.WaitForCacheSync(ctx.Done(), config.Caches.HasSynced)
	running.Go(func() {
		if err := Run(ctx, config); err != nil {
			r.Error(err)
		}
	})
	return stop
}

func (r *fixture) boot(name, address string) {
	r.cloud.Put(providertest.Instance{ID: name, HostName: name, SystemUUID: "uuid-" + name, Machine: providers.Machine{
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: address}}, Zone: "east-a",
	}})
}

func (r *fixture) register(spec cluster.NodeSpec) {
	r.Helper()
	_, err := r.cluster.RegisterNode(r.Context(), spec)
	r.must(err)
}

// join boots machines, registers their Nodes, and waits until they are initialised.
func (r *fixture) join(names ...string) {
	r.Helper()
	for _, name := range names {
		r.boot(name, "10.0.0.1")
		r.register(cluster.NodeSpec{Name: name, ProviderID: r.cloud.ProviderID(name), Uninitialized: true})
	}
	for _, name := range names {
		r.await(name, "initialised", initialised)
	}
}

func initialised(n *v1.Node) bool { return !nodeinfo.Uninitialized(n) }

func (r *fixture) await(name, what string, holds func(*v1.Node) bool) (node *v1.Node) {
	r.Helper()
	cluster.Eventually(r, name+" to be "+what, func(ctx context.Context) (err error) {
		if node, err = r.cluster.Node(ctx, name); err == nil && !holds(node) {
			err = fmt.Errorf("it has %+v, %+v", node.ObjectMeta, node.Spec)
		}
		return err
	})
	return node
}

func (r *fixture) awaitGone(name string) {
	r.Helper()
	cluster.Eventually(r, name+" to be deleted", func(ctx context.Context) error {
		if _, err := r.cluster.Node(ctx, name); !apierrors.IsNotFound(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
}

func (r *fixture) awaitEvent(name, reason string) {
	r.Helper()
	r.awaitEventOf("Node", name, reason, "")
}

func (r *fixture) awaitEventOf(kind, name, reason, text string) {
	r.Helper()
	cluster.Eventually(r, "Event "+reason+" on "+name, func(ctx context.Context) error {
		events, err := r.cluster.Events(ctx, kind, name)
		var others []string
		for _, event := range events {
			if event.Reason == reason && strings.Contains(event.Message, text) {
				return nil
			}
			others = append(others, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("got %q: %w", others, err)
	})
}

// awaitProblems waits until the shard publishes exactly these, each as "REASON OBJECT".
func (r *fixture) awaitProblems(want ...string) {
	r.Helper()
	cluster.Eventually(r, fmt.Sprintf("the problems %q", want), func(context.Context) error {
		annotations := map[string]string{}
		r.config.Writer.Publish(annotations)
		var got []string
		for _, problem := range shardstatus.ReadHealth(annotations).Problems {
			for _, object := range problem.Objects {
				got = append(got, problem.Reason+" "+object.Name)
			}
			if gauge := r.config.Writer.metrics.Problems.WithLabelValues(string(problem.Controller), problem.Reason); testutil.ToFloat64(gauge) != float64(problem.Count) {
				return fmt.Errorf("the metric does not show %+v", problem)
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %v", annotations)
		}
		return nil
	})
}

func (r *fixture) patchNode(name, patch string) {
	r.Helper()
	_, err := r.cluster.Client.CoreV1().Nodes().Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)
}

// refuseWrites must precede start. It makes the API server seem to deny the writes whose
// path has the given part, as an admission policy would, until allow is called.
func (r *fixture) refuseWrites(path string) (allow func()) {
	var allowed atomic.Bool
	r.wrapWriter(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
		if allowed.Load() || !strings.Contains(request.URL.Path, path) {
			return next.RoundTrip(request)
		}
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader("denied by policy")), Request: request}, nil
	})
	return func() { allowed.Store(true) }
}

func (r *fixture) wrapWriter(send func(next http.RoundTripper, request *http.Request) (*http.Response, error)) {
	kube, err := r.cluster.ConfigFor(cluster.User{Name: user, Admin: true})
	r.must(err)
	kube.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) { return send(next, request) })
	})
	r.config.Writer, err = NewWriter("sky", kube, prometheus.NewRegistry())
	r.must(err)
}

// skewedClock is the real clock, set forward at will. Timers are not affected.
type skewedClock struct {
	clock.RealClock
	skew atomic.Int64
}

func (c *skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

func (c *skewedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// skip sets the controllers' clock forward.
func (r *fixture) skip(d time.Duration) { r.clock.skew.Add(int64(d)) }

func (r *fixture) writes(name string) []cluster.AuditEntry {
	return r.cluster.AuditForTest(r, cluster.AuditQuery{User: user, Resource: "nodes", Name: name})
}

// holdNextAnswer makes the next lookup read the cloud and then sit on its answer.
// asked returns once it has read, and release lets the answer through.
func (r *fixture) holdNextAnswer() (asked, release func()) {
	read, released := make(chan struct{}), make(chan struct{})
	r.cloud.Intercept(func(ctx context.Context, queries []providers.Query, answer func(int, providers.Result), next providertest.LookupFunc) {
		r.cloud.Intercept(nil)
		results := make([]providers.Result, len(queries))
		next(ctx, queries, func(i int, result providers.Result) { results[i] = result })
		close(read)
		select {
		case <-released:
		case <-ctx.Done():
		}
		for i, result := range results {
			answer(i, result)
		}
	})
	return func() { <-read }, func() { close(released) }
}

// holdNodeWrites must precede start. writing returns once a write waits, and
// release lets it and all later ones through.
func (r *fixture) holdNodeWrites() (writing, release func()) {
	waiting, released := make(chan struct{}), make(chan struct{})
	arrived := sync.OnceFunc(func() { close(waiting) })
	r.wrapWriter(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/nodes/") {
			arrived()
			select {
			case <-released:
			case <-request.Context().Done():
			}
		}
		return next.RoundTrip(request)
	})
	return func() { <-waiting }, func() { close(released) }
}
