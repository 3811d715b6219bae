package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// balancerCloud is a shard's account in moto, ready for load balancers.
type balancerCloud struct {
	*moto.Balancing
	w     *world
	shard string
}

// addBalancing enables a shard on a new moto account, with more lines for [Global].
func (w *world) addBalancing(shard string, global ...string) *balancerCloud {
	w.t.Helper()
	account, err := w.addMoto(shard, global...).ForLoadBalancers(w.t.Context())
	w.must(err)
	return &balancerCloud{Balancing: account, w: w, shard: shard}
}

// launchNodes starts instances. Each Node is named for its instance, as two accounts may share an address.
func (c *balancerCloud) launchNodes(count int) (specs []cluster.NodeSpec) {
	c.w.t.Helper()
	hosts, err := c.LaunchNodes(c.w.t.Context(), count)
	c.w.must(err)
	for _, host := range hosts {
		specs = append(specs, cluster.NodeSpec{Name: host.ID, ProviderID: host.ProviderID(), Uninitialized: true})
	}
	return specs
}

// addNodes returns the names of new Nodes, once a running replica has initialised them.
func (c *balancerCloud) addNodes(count int) (names []string) {
	c.w.t.Helper()
	for _, spec := range c.launchNodes(count) {
		names = append(names, c.w.join(spec))
	}
	for _, name := range names {
		c.w.awaitNode(name, initializedBy(c.shard))
	}
	return names
}

// created returns the ID of something that was just made in the account.
func (c *balancerCloud) created(id string, err error) string {
	c.w.t.Helper()
	c.w.must(err)
	return id
}

func balancerName(service *v1.Service) string {
	return ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32]
}

// awaitTargets waits until every pool of the Services' load balancers holds exactly these instances.
func (c *balancerCloud) awaitTargets(services []*v1.Service, instances ...string) {
	c.w.t.Helper()
	want := slices.Sorted(slices.Values(instances))
	for _, service := range services {
		c.w.eventually("the targets of Service "+service.Name+" are as wanted", func(ctx context.Context) error {
			pools, err := c.Targets(ctx, balancerName(service))
			if err != nil || len(pools) == 0 {
				return fmt.Errorf("it has no pool (%w), and the Events %q", err, c.w.serviceEvents(service))
			}
			for _, pool := range pools {
				if !slices.Equal(want, pool) {
					return fmt.Errorf("(-want +got):\n%sEvents: %q", cmp.Diff(want, pool), c.w.serviceEvents(service))
				}
			}
			return nil
		})
	}
}

// snapshot reads the account. The names that derive from these Services' UIDs
// are replaced, and multiccm's own tags dropped, so that it compares equal with one
// taken of their namesakes.
func (c *balancerCloud) snapshot(services ...*v1.Service) moto.Snapshot {
	c.w.t.Helper()
	var pairs []string
	for _, service := range services {
		groupHash := sha256.Sum256([]byte("kubernetes" + service.Name + service.Namespace + string(service.UID)))
		pairs = append(pairs, balancerName(service), "<"+service.Name+">", fmt.Sprintf("%x", groupHash[:5]), "<"+service.Name+">")
	}
	names := strings.NewReplacer(pairs...)
	raw, err := c.Snapshot(c.w.t.Context())
	c.w.must(err)
	snapshot := moto.Snapshot{}
	for key, lines := range raw.WithoutOwnerTags() {
		for i := range lines {
			lines[i] = names.Replace(lines[i])
		}
		snapshot[names.Replace(key)] = slices.Sorted(slices.Values(lines))
	}
	return snapshot
}

// changesSince lists what the account lacks of want with "-", and what it has beyond it with "+".
func (c *balancerCloud) changesSince(want moto.Snapshot, services ...*v1.Service) error {
	c.w.t.Helper()
	got := c.snapshot(services...)
	if cmp.Equal(want, got) {
		return nil
	}
	return fmt.Errorf("the account differs (-want +got):\n%s%s", linesBeyond("-", want, got), linesBeyond("+", got, want))
}

func linesBeyond(mark string, these, those moto.Snapshot) (text string) {
	for _, key := range slices.Sorted(maps.Keys(these)) {
		for _, line := range these[key] {
			if !slices.Contains(those[key], line) {
				text += fmt.Sprintln(mark, key, line)
			}
		}
	}
	return text
}

func (c *balancerCloud) expectState(when string, want moto.Snapshot, services ...*v1.Service) {
	c.w.t.Helper()
	if err := c.changesSince(want, services...); err != nil {
		c.w.t.Errorf("%s, %v", when, err)
	}
}

// expectNoWrites checks the calls since the proxy's were last reset.
func (c *balancerCloud) expectNoWrites(when string) {
	c.w.t.Helper()
	for _, call := range c.Writes() {
		c.w.t.Errorf("%s, an unwanted call: %v", when, call.Form)
	}
}

// callsAbout counts the calls of the operations, or of any, that name the Service's load balancer.
func (c *balancerCloud) callsAbout(service *v1.Service, operations ...string) (count int) {
	for _, call := range c.Proxy.Calls(operations...) {
		if strings.Contains(string(call.Body), balancerName(service)) {
			count++
		}
	}
	return count
}
