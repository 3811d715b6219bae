package nsx

import (
	"fmt"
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
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/providertest"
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

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Server: nsxdouble.NewForTest(t), shard: providertest.NewOptions(t, ""), clock: clocktesting.NewFakeClock(time.Now())}
	f.shard.Options.Clock = f.clock
	f.configure()
	return f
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
	f.client.limiter.SetLimit(rate.Inf)
	f.Cleanup(f.Close)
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

func (f *fixture) ensure(service *v1.Service, targets providers.Targets) (address string) {
	f.Helper()
	status, err := f.balancers.Ensure(f.Context(), service, targets, f.apply)
	f.must(err)
	return status.Ingress[0].IP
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
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: v1.ServiceSpec{Ports: []v1.ServicePort{
		{Protocol: v1.ProtocolTCP, Port: 80, NodePort: 30080}, {Protocol: v1.ProtocolUDP, Port: 53, NodePort: 30053},
	}}}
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
