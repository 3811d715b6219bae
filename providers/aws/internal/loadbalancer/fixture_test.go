package loadbalancer

import (
	stdcmp "cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cloud-provider/api"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/moto"
)

const (
	managedMode = "NLBSecurityGroupMode = Managed"
	sharedProbe = "ClusterServiceLoadBalancerHealthProbeMode = Shared"

	nodeGroup    = "security-group/nodes"
	operatorRule = "tcp 22-22 from 192.0.2.0/24"
)

var simulator moto.Shared

func TestMain(m *testing.M) {
	defer simulator.Close()
	m.Run()
}

// fixture is a shard with two Nodes, whose account enforces the stock IAM policy.
type fixture struct {
	*moto.Balancing
	t                      *testing.T
	global                 []string
	clusterName, clusterID string
	// config, if set, replaces the file that global would give.
	config    string
	clock     *testingclock.FakeClock
	balancers providers.LoadBalancers
	nodes     providers.Targets
}

func newFixture(t *testing.T, global ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, global: global, clusterName: "kubernetes", clusterID: "this-cluster", clock: testingclock.NewFakeClock(time.Now())}
	f.Balancing = must(simulator.Account(t, moto.AccountOptions{}).ForLoadBalancers(t.Context()))(t)
	f.Setenv(t)
	f.EnforceStockPolicy()
	f.nodes.Owned = f.launch(2)
	f.restart()
	return f
}

// skippingClock moves on by itself when the backend waits for its budget of calls.
type skippingClock struct{ *testingclock.FakeClock }

func (c skippingClock) After(d time.Duration) <-chan time.Time {
	defer c.Step(d)
	return c.FakeClock.After(d)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// allow widens the stock policy, and drops every other rule of the proxy.
func (f *fixture) allow(actions ...string) {
	f.Proxy.RemoveRules()
	f.EnforceStockPolicy(actions...)
}

// restart forgets all that the process knew.
func (f *fixture) restart() {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "cloud.conf")
	if err := os.WriteFile(path, []byte(stdcmp.Or(f.config, f.Config(f.global...))), 0o600); err != nil {
		f.t.Fatal(err)
	}
	opts := providertest.NewOptions(f.t, path).Options
	opts.Clock, opts.ClusterName = skippingClock{f.clock}, f.clusterName
	clusterID := f.clusterID
	opts.ClusterID = func(context.Context) (string, error) { return clusterID, nil }
	cfg := must(config.Load(opts))(f.t)
	connection := must(cloud.New(f.t.Context(), cfg, opts))(f.t)
	f.t.Cleanup(func() { connection.Close(f.t.Context()) })
	must(connection.Clients(f.t.Context()))(f.t)
	f.balancers = New(connection, cfg.LoadBalancers, opts)
}

func (f *fixture) launch(count int, groups ...string) (nodes []providers.Target) {
	f.t.Helper()
	for _, host := range must(f.LaunchNodes(f.t.Context(), count, groups...))(f.t) {
		nodes = append(nodes, providers.Target{Node: host.Node(), ID: host.ID})
	}
	return nodes
}

func (f *fixture) newGroup(name string) string {
	return must(f.NewSecurityGroup(f.t.Context(), name))(f.t)
}

// newService has port 80 on node port 30000+n. Annotations are pairs of suffix and value.
func newService(n int, annotations ...string) *v1.Service {
	service := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: fmt.Sprint("web", n), Annotations: map[string]string{},
			UID: types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", n)),
		},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80, NodePort: int32(30000 + n), Protocol: v1.ProtocolTCP}}},
	}
	annotate(service, annotations...)
	return service
}

func annotate(service *v1.Service, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		service.Annotations[model.Prefix+pair[0]] = pair[1]
	}
}

func nameOf(service *v1.Service) string {
	return ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32]
}

// eachKind runs a test with the value of the annotation "type" for each kind.
func eachKind(t *testing.T, test func(t *testing.T, kind string)) {
	for _, kind := range []string{"classic", "nlb"} {
		t.Run(kind, func(t *testing.T) { test(t, kind) })
	}
}

// operation is a call that may change the cloud.
type operation func(providers.Apply) error

func forReal(_ string, change func() error) error { return change() }

func (f *fixture) ensuring(service *v1.Service) operation {
	return func(apply providers.Apply) error {
		_, err := f.balancers.Ensure(f.t.Context(), service, f.nodes, apply)
		return err
	}
}

func (f *fixture) retargeting(service *v1.Service) operation {
	return func(apply providers.Apply) error {
		return f.balancers.UpdateTargets(f.t.Context(), service, f.nodes, apply)
	}
}

func (f *fixture) deleting(service *v1.Service) operation {
	return func(apply providers.Apply) error { return f.balancers.Delete(f.t.Context(), service, apply) }
}

// just runs an operation that must succeed.
func (f *fixture) just(op operation) {
	f.t.Helper()
	f.succeeds(op(forReal))
}

func (f *fixture) succeeds(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// do runs an operation dry, for real, and again. The first two must describe the
// same changes, and only the second may write. It returns the actions written.
func (f *fixture) do(op operation) (actions []string) {
	f.t.Helper()
	var planned, made []string
	f.Proxy.ResetCalls()
	f.just(func(providers.Apply) error {
		return op(func(description string, _ func() error) error {
			planned = append(planned, description)
			return nil
		})
	})
	expect(f.t, "writes of a dry run", nil, f.written())
	f.just(func(providers.Apply) error {
		return op(func(description string, change func() error) error {
			made = append(made, description)
			return change()
		})
	})
	expect(f.t, "changes, against those of a dry run", planned, made)
	actions = f.written()
	expect(f.t, "number of writes", len(made), len(actions))
	f.just(op)
	expect(f.t, "writes of a repeat", nil, f.written())
	return actions
}

// warned checks that Ensure returns the load balancer's address along with an error,
// and returns the actions written.
func (f *fixture) warned(service *v1.Service, texts ...string) []string {
	f.t.Helper()
	f.Proxy.ResetCalls()
	status, err := f.balancers.Ensure(f.t.Context(), service, f.nodes, forReal)
	expectFailure(f.t, err, texts...)
	if status == nil || len(status.Ingress) != 1 {
		f.t.Fatalf("status is %v beside the error %v, want an address", status, err)
	}
	return f.written()
}

// expectFailure is expectError for an error that must not pass for a wait.
func expectFailure(t *testing.T, err error, texts ...string) {
	t.Helper()
	expectError(t, err, texts...)
	if _, retry := errors.AsType[*api.RetryError](err); retry {
		t.Fatalf("%v is a RetryError", err)
	}
}

// written returns the actions that were written since it was last called.
func (f *fixture) written() (actions []string) {
	for _, call := range f.Writes() {
		actions = append(actions, call.Operation)
	}
	f.Proxy.ResetCalls()
	return actions
}

func (f *fixture) snapshot() moto.Snapshot {
	f.t.Helper()
	return must(f.Snapshot(f.t.Context()))(f.t)
}

// expectRules checks every ingress rule of a security group.
func (f *fixture) expectRules(group string, want ...string) {
	f.t.Helper()
	var got []string
	for _, line := range f.snapshot()[group] {
		if rule, ok := strings.CutPrefix(line, "ingress="); ok {
			got = append(got, strings.Replace(rule, "-1 - from", "all from", 1))
		}
	}
	expect(f.t, "rules of "+group, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}

// expectSettings checks that each text is part of some setting of the resources with a prefix.
func (f *fixture) expectSettings(prefix string, texts ...string) {
	f.t.Helper()
	var settings string
	for key, lines := range f.snapshot() {
		if strings.HasPrefix(key, prefix) {
			settings += strings.Join(lines, "\n") + "\n"
		}
	}
	for _, text := range texts {
		if !strings.Contains(settings, text) {
			f.t.Errorf("%s lacks %q:\n%s", prefix, text, settings)
		}
	}
}

func (f *fixture) expectTargets(service *v1.Service, nodes ...providers.Target) {
	f.t.Helper()
	var want []string
	for _, node := range nodes {
		want = append(want, node.ID)
	}
	slices.Sort(want)
	pools := must(f.Targets(f.t.Context(), nameOf(service)))(f.t)
	if len(pools) == 0 {
		f.t.Error("the load balancer has no target group")
	}
	for _, pool := range pools {
		expect(f.t, "targets", want, slices.Sorted(slices.Values(pool)))
	}
}

func expect[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func expectError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("error is %v, want it to say %q", err, text)
		}
	}
}
