package aws

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const (
	ownAccount   = "111111111111"
	otherAccount = "222222222222"
	absentID     = "aws:///us-east-1a/i-0fffffffffffffff0"

	describeInstances = "DescribeInstances"
	describeZones     = "DescribeAvailabilityZones"
	describeTopology  = "DescribeInstanceTopology"
	getIdentity       = "GetCallerIdentity"
)

// fixture is a shard whose environment and file point at the double, through a proxy.
type fixture struct {
	*ec2double.Account
	t       *testing.T
	server  *ec2double.Server
	proxy   *faultproxy.Proxy
	clock   *testingclock.FakeClock
	shard   *providertest.Shard
	backend providers.Backend
}

func newFixture(t *testing.T, global ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, server: ec2double.StartForTest(t, ec2double.Options{}), clock: testingclock.NewFakeClock(time.Now())}
	f.proxy = faultproxy.NewForTest(t, faultproxy.Options{Handler: f.server})
	f.Account = f.server.Account(ownAccount)
	f.URL = f.proxy.URL()
	f.Setenv(t)
	f.open(f.Config(global...))
	return f
}

// open replaces the backend, as a restart does.
func (f *fixture) open(config string) {
	f.t.Helper()
	f.shard = providertest.NewOptions(f.t, writeFile(f.t, config))
	f.shard.Options.Clock = f.clock
	f.backend = f.shard.Open(Type())
}

// onEC2 turns instance metadata on, and takes the keys out of the environment.
func (f *fixture) onEC2() *ec2double.Metadata {
	metadata := ec2double.StartMetadataForTest(f.t)
	for _, entry := range append(metadata.Env(), "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=") {
		key, value, _ := strings.Cut(entry, "=")
		f.t.Setenv(key, value)
	}
	return metadata
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func query(node *v1.Node) providers.Query {
	id, _ := parseID(node.Spec.ProviderID)
	return providers.Query{Node: node, ID: id}
}

func queryID(providerID string) providers.Query {
	return query(&v1.Node{Spec: v1.NodeSpec{ProviderID: providerID}})
}

func queryName(name string) providers.Query {
	return query(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func known(instances ...ec2double.Instance) []providers.Query {
	queries := make([]providers.Query, len(instances))
	for i, instance := range instances {
		queries[i] = query(instance.Node())
	}
	return queries
}

func joining(instances ...ec2double.Instance) []providers.Query {
	queries := known(instances...)
	for i := range queries {
		queries[i].Initialize = true
	}
	return queries
}

func (f *fixture) lookup(queries ...providers.Query) []providers.Result {
	return lookupAll(f.t.Context(), f.t, f.backend, queries)
}

func lookupAll(ctx context.Context, t *testing.T, backend providers.Backend, queries []providers.Query) []providers.Result {
	var mu sync.Mutex
	results, answers := make([]providers.Result, len(queries)), make([]int, len(queries))
	backend.Lookup(ctx, queries, func(i int, result providers.Result) {
		mu.Lock()
		defer mu.Unlock()
		results[i] = result
		answers[i]++
	})
	for i, result := range results {
		if answers[i] != 1 || (result.State == providers.Unknown) != (result.Err != nil) {
			t.Errorf("query %d got %d answers, the last %+v", i, answers[i], result)
		}
	}
	return results
}

// stream starts a lookup, and returns the indexes that it finds running. The lookup ends with the test.
func (f *fixture) stream(queries []providers.Query) <-chan int {
	running := make(chan int, len(queries))
	var lookup sync.WaitGroup
	f.t.Cleanup(lookup.Wait)
	lookup.Go(func() {
		defer close(running)
		f.backend.Lookup(f.t.Context(), queries, func(i int, result providers.Result) {
			if result.State == providers.Running {
				running <- i
			}
		})
	})
	return running
}

func (f *fixture) probe() (endpoint providers.Endpoint) {
	f.backend.Probe(f.t.Context(), func(e providers.Endpoint) { endpoint = e })
	return endpoint
}

// expect looks queries up and checks their states. One state stands for all.
func (f *fixture) expect(queries []providers.Query, want ...providers.State) []providers.Result {
	f.t.Helper()
	results := f.lookup(queries...)
	for i, result := range results {
		if state := want[min(i, len(want)-1)]; result.State != state {
			f.t.Fatalf("query %d is %v (%v), want %v", i, result.State, result.Err, state)
		}
	}
	return results
}

func (f *fixture) expectOne(q providers.Query, want providers.State) providers.Result {
	f.t.Helper()
	return f.expect([]providers.Query{q}, want)[0]
}

// expectCalls checks the calls since it was last used.
func (f *fixture) expectCalls(want map[string]int) {
	f.t.Helper()
	if got := f.proxy.Counts(); len(got)+len(want) > 0 {
		expectEqual(f.t, "calls", want, got)
	}
	f.proxy.ResetCalls()
}

func (f *fixture) inject(operation string, fault faultproxy.Fault) *faultproxy.ActiveRule {
	return f.proxy.Add(faultproxy.Rule{Operation: operation, Fault: fault})
}

func expectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error is %v, want it to say %q", err, text)
		}
	}
}
