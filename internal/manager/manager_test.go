package manager

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/controllers"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	ownLease       = "multiccm-memory"
	stockLeaseName = "cloud-controller-manager"
)

var pool cluster.Pool

func TestMain(m *testing.M) { os.Exit(pool.Run(m)) }

// fixture runs one shard on a cloud in memory. Its Leases neither run out nor are
// retried within a test, so terms begin and end only by setHolder.
type fixture struct {
	*cluster.Cluster
	t     *testing.T
	cloud *providertest.Cloud
	shard *shard
	stop  func()

	// options are those that the newest backend was given.
	options atomic.Pointer[providers.Options]
}

func startFixture(t *testing.T, replacedLease string) *fixture {
	t.Helper()
	r := &fixture{Cluster: pool.Get(t), t: t, cloud: providertest.NewCloud("memory")}
	cloudType := r.cloud.Type()
	cloudType.New = func(ctx context.Context, options providers.Options) (providers.Backend, error) {
		r.options.Store(&options)
		return r.cloud.Type().New(ctx, options)
	}
	m, err := New(Config{
		Shards: []ShardConfig{{
			Shard:         sharding.Shard{Name: "memory", Type: cloudType, Selector: labels.Everything()},
			ReplacedLease: replacedLease,
			Controllers: controllers.Settings{
				Node: true, Lifecycle: true, NodeWorkers: 2, LifecycleWorkers: 2, PollPeriod: time.Second, RefreshPeriod: time.Hour,
				NodeDeletion: true, NotFoundGrace: time.Hour, NotFoundLimit: "20%",
			},
		}},
		Election: Election{
			Enabled: true, Namespace: metav1.NamespaceSystem, Identity: "replica",
			Timing: lease.Timing{LeaseDuration: 4 * time.Hour, RenewDeadline: 3 * time.Hour, RetryPeriod: time.Hour},
		},
		Kube: r.Config, Registry: prometheus.NewRegistry(), Clock: clock.RealClock{}, ReloadPeriod: time.Hour,
	})
	r.must(err)
	r.shard = m.shards[0]

	ctx, cancel := context.WithCancel(klog.NewContext(t.Context(), klog.Background().V(1)))
	var running sync.WaitGroup
	running.Go(func() {
		if err := m.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	r.awaitLeading(true)
	return r
}

func (r *fixture) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *fixture) awaitLeading(want bool) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), cluster.Timeout)
	defer cancel()
	if !r.shard.changed.Await(ctx, func() bool { return r.shard.leading.Load() == want }) {
		r.t.Fatalf("timed out waiting for leading to be %t", want)
	}
}

func (r *fixture) setHolder(name, holder string) {
	r.t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"holderIdentity":%q,"renewTime":%q}}`, holder, time.Now().UTC().Format(metav1.RFC3339Micro))
	_, err := r.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(r.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	r.must(err)
}

func (r *fixture) join(name string) {
	r.t.Helper()
	addresses := []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}}
	r.cloud.Put(providertest.Instance{ID: name, Machine: providers.Machine{Addresses: addresses}})
	_, err := r.RegisterNode(r.t.Context(), cluster.NodeSpec{Name: name, ProviderID: r.cloud.ProviderID(name), Uninitialized: true})
	r.must(err)
}

func (r *fixture) addNode(name string) {
	r.t.Helper()
	r.join(name)
	cluster.Eventually(r.t, "Node "+name+" is initialised", func(ctx context.Context) error {
		node, err := r.Node(ctx, name)
		if err == nil && nodeinfo.Uninitialized(node) {
			err = errors.New("it has the taint")
		}
		return err
	})
}

// Every event handler of an informer has goroutines, so a leaked one shows too.
func TestAHundredTermsLeakNoGoroutineOrHandler(t *testing.T) {
	r := startFixture(t, "")
	var standingBy goleak.Option
	for term := range 100 {
		r.addNode("node-" + strconv.Itoa(term))
		r.setHolder(ownLease, "rival")
		r.awaitLeading(false)
		if term == 0 {
			standingBy = goleak.IgnoreCurrent()
		}
		if term < 99 {
			r.setHolder(ownLease, "")
		}
	}
	cluster.Eventually(t, "only a standby's goroutines are left", func(context.Context) error { return goleak.Find(standingBy) })

	if open := r.cloud.OpenBackends(); open != 1 {
		t.Errorf("%d backends are open, want 1", open)
	}
	r.stop()
	if open := r.cloud.OpenBackends(); open != 0 {
		t.Errorf("%d backends are open after the stop", open)
	}
}

// writes returns the outcome of a write to the cloud and of one to the cluster.
func (r *fixture) writes(cloudURL string) (cloudErr, clusterErr error) {
	_, clusterErr = r.shard.client.CoreV1().Nodes().Patch(r.t.Context(), "first", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	return r.callCloud(http.MethodPost, cloudURL), clusterErr
}

func (r *fixture) callCloud(method, url string) error {
	guarded := r.options.Load().Guard(http.DefaultTransport, func(req *http.Request) providers.Call {
		return providers.Call{Operation: req.Method, Write: req.Method != http.MethodGet}
	})
	request, err := http.NewRequestWithContext(r.t.Context(), method, url, http.NoBody)
	r.must(err)
	response, err := guarded.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// holdControllers returns a channel that is closed once the controllers have been
// told to stop. They cannot, until release is called.
func (r *fixture) holdControllers() (stopping <-chan struct{}, release func()) {
	asked, released := make(chan context.Context, 1), make(chan struct{})
	r.cloud.Intercept(func(ctx context.Context, _ []providers.Query, _ func(int, providers.Result), _ providertest.LookupFunc) {
		r.cloud.Intercept(nil)
		select {
		case asked <- ctx:
		default:
		}
		<-released
	})
	release = sync.OnceFunc(func() { close(released) })
	r.t.Cleanup(release)
	r.join("held")
	return (<-asked).Done(), release
}

func TestWritesPassOnlyDuringATerm(t *testing.T) {
	for _, tc := range []struct{ name, replaced, lost string }{
		{"the shard's Lease is lost", "", ownLease},
		{"the stock Lease is lost", stockLeaseName, stockLeaseName},
		{"the shard's Lease is lost and the stock one is not", stockLeaseName, ownLease},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var arrived atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodPost {
					arrived.Add(1)
				}
			}))
			defer server.Close()
			r := startFixture(t, tc.replaced)
			r.addNode("first")
			expect := func(when string, want error) {
				t.Helper()
				if cloudErr, clusterErr := r.writes(server.URL); !errors.Is(cloudErr, want) || !errors.Is(clusterErr, want) {
					t.Errorf("%s: a cloud write gave %v and a Node write %v, want %v", when, cloudErr, clusterErr, want)
				}
				if err := r.callCloud(http.MethodGet, server.URL); err != nil {
					t.Errorf("%s: a cloud read gave %v", when, err)
				}
			}
			expect("in the first term", nil)

			stopping, release := r.holdControllers()
			r.setHolder(tc.lost, "rival")
			<-stopping
			cluster.Eventually(t, "the term is over", func(context.Context) error {
				if r.shard.fence.Check() == nil {
					return errors.New("the fence is open")
				}
				return nil
			})
			expect("while the controllers wind down", lease.ErrFenced)
			release()
			r.awaitLeading(false)
			expect("as a standby", lease.ErrFenced)

			r.setHolder(tc.lost, "")
			r.awaitLeading(true)
			expect("in the second term", nil)
			if got := arrived.Load(); got != 2 {
				t.Errorf("%d writes reached the cloud, want one for each term", got)
			}
		})
	}
}
