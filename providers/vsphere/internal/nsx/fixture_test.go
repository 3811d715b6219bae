package nsx

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/time/rate"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

type fixture struct {
	*testing.T
	*nsxdouble.Server
	*Manager
	shard *providertest.Shard
	clock *clocktesting.FakeClock
	env   map[string]string

	// changes holds what was passed to apply.
	changes []string
}

const ourID = "cluster-a"

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Server: nsxdouble.NewForTest(t), shard: providertest.NewOptions(t, ""), clock: clocktesting.NewFakeClock(time.Now())}
	f.shard.Options.Clock = f.clock
	f.shard.Options.ClusterID = func(context.Context) (string, error) { return ourID, nil }
	f.SetClock(f.clock)
	f.SetRateLimit(rate.Inf, 0)
	f.configure()
	return f
}

// cluster returns a new process on the same NSX, in a cluster with the same name and this ID.
func (f *fixture) cluster(id string) *fixture {
	other := &fixture{T: f.T, Server: f.Server, shard: providertest.NewOptions(f.T, ""), clock: f.clock}
	other.shard.Options.Clock = f.clock
	other.shard.Options.ClusterID = func(context.Context) (string, error) { return id, nil }
	other.configure()
	return other
}

// configure loads the double's configuration, with pairs of old and new text.
func (f *fixture) configure(edits ...string) {
	f.Helper()
	var sections Sections
	report := configfile.NewReport("vsphere.conf")
	loader := NewLoader(report)
	configfile.DecodeYAML(report, strings.NewReplacer(edits...).Replace(f.Config()), &sections)
	f.Manager = New(loader.Load(f.Context(), sections, false, f.env, f.shard.Options), f.shard.Options)
	if disabled := f.shard.Disabled(); len(disabled) > 0 {
		f.Fatal(disabled)
	}
	*f.client.http = *cloudapi.NewClient(f.shard.Options, cloudapi.ClientConfig{TLS: f.config.access.tls, Timeout: requestTimeout}) // It has no budget.
	m := f.Manager
	f.Cleanup(func() { m.Close(f.Context()) })
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expectError(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, want an error with %q", err, text)
	}
}

func (f *fixture) expect(what string, got []string, want ...string) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) apply(description string, change func() error) error {
	f.changes = append(f.changes, description)
	return change()
}

func direct(_ string, change func() error) error { return change() }

// ensure serves a Service, and writes its status as the controller would.
func (f *fixture) ensure(service *v1.Service, targets providers.Targets) (address string) {
	f.Helper()
	status, err := f.balancers.Ensure(f.Context(), service, targets, f.apply)
	f.must(err)
	service.Status.LoadBalancer = *status
	return status.Ingress[0].IP
}

// ensureFails expects an error with a text, and returns the address beside it, if any.
func (f *fixture) ensureFails(service *v1.Service, text string) (addresses []string) {
	f.Helper()
	status, err := f.balancers.Ensure(f.Context(), service, owning(1), f.apply)
	f.expectError(err, text)
	if status != nil {
		addresses = append(addresses, status.Ingress[0].IP)
	}
	return addresses
}

func (f *fixture) delete(service *v1.Service) {
	f.Helper()
	f.must(f.balancers.Delete(f.Context(), service, f.apply))
}

// inventory returns each load balancer as "SERVICE PROVEN [ADDRESSES]".
func (f *fixture) inventory() (lines []string) {
	f.Helper()
	listed, err := f.balancers.List(f.Context())
	f.must(err)
	for _, lb := range listed {
		lines = append(lines, fmt.Sprint(lb.Service, " ", lb.Proven, " ", lb.Addresses))
	}
	return lines
}

// writeTo matches the writes whose path has a text.
func writeTo(text string) func(faultproxy.Call) bool {
	return func(c faultproxy.Call) bool { return c.Method != http.MethodGet && strings.Contains(c.Path, text) }
}

// holdBack fails the next write whose path has a text. deliver lets it reach NSX after all.
func (f *fixture) holdBack(text string) (deliver func()) {
	var held faultproxy.Call
	f.Proxy.Add(faultproxy.Rule{Count: 1, Fault: faultproxy.Reply(http.StatusGatewayTimeout, "text/plain", ""), Match: func(c faultproxy.Call) bool {
		if held.Path == "" && writeTo(text)(c) {
			held = c
		}
		return writeTo(text)(c)
	}})
	return func() {
		request := httptest.NewRequest(held.Method, held.Path, bytes.NewReader(held.Body))
		request.Header = held.Header
		f.ServeHTTP(httptest.NewRecorder(), request)
	}
}

// hang starts a call, and returns once a request of it that matches is hanging.
func (f *fixture) hang(match func(faultproxy.Call) bool, call func(context.Context)) {
	reached, done := make(chan struct{}), make(chan struct{})
	f.Proxy.Add(faultproxy.Rule{Count: 1, Match: match, Fault: func(e faultproxy.Exchange) (*http.Response, error) {
		close(reached)
		return faultproxy.Hang()(e)
	}})
	go func() {
		defer close(done)
		call(f.Context())
	}()
	<-reached
	f.Cleanup(func() { <-done })
}

// show returns some fields of each object of a collection, in order. "#SCOPE" is a tag, and "@FIELD" a list's addresses.
func (f *fixture) show(collection string, fields ...string) (lines []string) {
	for _, o := range f.List(collection) {
		var values []string
		for _, field := range fields {
			values = append(values, map[byte]string{'#': o.Tag(field[1:]), '@': fmt.Sprint(o.Addresses(field[1:]))}[field[0]]+o.Text(field))
		}
		lines = append(lines, strings.Join(values, " "))
	}
	slices.Sort(lines)
	return lines
}

// counts counts the LB services, virtual servers, pools, monitors, and public and private addresses.
func (f *fixture) counts() []string {
	var counts []int
	for _, path := range []string{
		lbServices.path, virtualServers.path, pools.path, monitors.path,
		allocationsOf(nsxdouble.PublicPool).path, allocationsOf(nsxdouble.PrivatePool).path,
	} {
		counts = append(counts, len(f.List(path)))
	}
	return []string{fmt.Sprint(counts)}
}

const nothing = "[0 0 0 0 0 0]"

func newService(name string) *v1.Service {
	identity := metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now()}
	return &v1.Service{ObjectMeta: identity, Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{
		{Protocol: v1.ProtocolTCP, Port: 80, NodePort: 30080}, {Protocol: v1.ProtocolUDP, Port: 53, NodePort: 30053},
	}}}
}

// webService has the one port of the stock CPI's objects, and a status with any addresses.
func webService(addresses ...string) *v1.Service {
	service := newService("web")
	service.Spec.Ports = service.Spec.Ports[:1]
	for _, address := range addresses {
		service.Status.LoadBalancer.Ingress = append(service.Status.LoadBalancer.Ingress, v1.LoadBalancerIngress{IP: address})
	}
	return service
}

// orphan is what the controller passes to Delete for a Service that is gone.
func orphan(name string) *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

func nodes(numbers ...int) (targets []providers.Target) {
	for _, n := range numbers {
		targets = append(targets, providers.Target{Node: &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", n), UID: types.UID(fmt.Sprint("uid-", n))},
			Status: v1.NodeStatus{Addresses: []v1.NodeAddress{
				{Type: v1.NodeExternalIP, Address: fmt.Sprint("2001:db8::", n)}, {Type: v1.NodeInternalIP, Address: fmt.Sprint("10.0.0.", n)},
			}},
		}})
	}
	return targets
}

func owning(numbers ...int) providers.Targets { return providers.Targets{Owned: nodes(numbers...)} }
