package chaos

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

// busyShards have the Nodes that come and go quickly. moto is too slow for that.
var busyShards = []string{eastBlue, eastGreen, vsphere, static, amazon, azure, gce, oci}

// outOfServiceShards run with --out-of-service-taint.
var outOfServiceShards = []string{eastGreen, vsphere, static, azure}

// mostLiveHosts is for each of busyShards, and keeps a long run from slowing down.
const mostLiveHosts = 20

// fleet runs the machines and their kubelets, and keeps the truth about them.
type fleet struct {
	cluster *cluster.Cluster
	shards  map[string]*shard

	mu    sync.Mutex
	hosts []*host
	// routed holds the latest host of each podCIDR.
	routed []*host
}

// populate adds the first Nodes. No step touches those without a podCIDR. Most of
// them are not Ready, and so are what a careless controller would delete.
func (f *fleet) populate(ctx context.Context, served, unserved *ec2double.Account) error {
	optedOut := launchInstance(served, "")
	optedOut.spec.Labels = map[string]string{sharding.IgnoreLabel: "true"}
	optedOut.state, optedOut.died = terminated, time.Now()
	if err := optedOut.can[terminate](); err != nil {
		return err
	}

	hosts := []*host{optedOut, launchInstance(unserved, "")}
	for _, spec := range []cluster.NodeSpec{
		{Name: "other-provider", ProviderID: "hcloud://4711", Uninitialized: true},
		{Name: "other-project", ProviderID: "gce://project/zone/vm", Uninitialized: true},
		{Name: "other-region", ProviderID: "aws:///eu-west-1a/i-0123456789abcdef0", Uninitialized: true},
		{Name: "other-vcenter", ProviderID: "vsphere://4237aaaa-bbbb-cccc-dddd-eeeeffff0000", Uninitialized: true},
		{Name: "unclaimed", Uninitialized: true, Labels: map[string]string{unlistedLabel: "true"}},
		{Name: "bare-metal"},
	} {
		hosts = append(hosts, &host{machine: machine{state: running}, spec: spec})
	}
	// A live machine whose Node is never Ready also keeps its shard calling the cloud.
	for _, name := range slices.Concat(busyShards, westShards) {
		h, err := f.shards[name].launch(ctx)
		if err != nil {
			return err
		}
		hosts = append(hosts, h)
	}
	for _, h := range hosts {
		h.spec.NotReady = !slices.Contains(westShards, h.owner)
		h.can = nil
		if err := f.register(ctx, h); err != nil {
			return err
		}
	}
	return f.addRoutedNodes(ctx)
}

func (f *fleet) register(ctx context.Context, h *host) error {
	h.ready = !h.spec.NotReady
	f.hosts = append(f.hosts, h)
	_, err := f.cluster.RegisterNode(ctx, h.spec)
	return err
}

// join ends the shard's oldest machine if it has too many.
func (f *fleet) join(ctx context.Context, shard string, withID bool) error {
	live := slices.DeleteFunc(slices.Clone(f.hosts), func(h *host) bool { return h.owner != shard || !h.takesSteps() })
	if len(live) >= mostLiveHosts {
		if err := f.kill(ctx, live[0]); err != nil {
			return err
		}
	}
	h, err := f.shards[shard].launch(ctx)
	if err != nil {
		return err
	}
	if !withID {
		h.spec.ProviderID = ""
		h.joinedWithoutID = true
	}
	return f.register(ctx, h)
}

// kill leaves a dead machine as it is.
func (f *fleet) kill(ctx context.Context, h *host) error {
	switch {
	case !h.died.IsZero():
		return nil
	case h.can[terminate] != nil:
		return f.change(ctx, h, terminate)
	}
	return f.change(ctx, h, destroy)
}

// killOneOfEach gives each of busyShards a Node to delete. The steps of a short run may miss one.
func (f *fleet) killOneOfEach(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, shard := range busyShards {
		i := slices.IndexFunc(f.hosts, func(h *host) bool { return h.owner == shard && h.takesSteps() && h.ready })
		if err := f.kill(ctx, f.hosts[i]); err != nil {
			return err
		}
	}
	return nil
}

// removeDeadNodes is an operator who deletes the Nodes that no shard could prove dead.
func (f *fleet) removeDeadNodes(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.hosts {
		if h.can == nil || h.died.IsZero() {
			continue
		}
		if err := f.removeNode(ctx, h); err != nil {
			return err
		}
	}
	return nil
}

// burst adds two Nodes to each of busyShards, one of them without a providerID.
func (f *fleet) burst(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, shard := range slices.Concat(busyShards, busyShards) {
		if err := f.join(ctx, shard, i < len(busyShards)); err != nil {
			return err
		}
	}
	return nil
}

// apply carries out a step, on a new Node if none suits it.
func (f *fleet) apply(ctx context.Context, s step) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.kind == join || s.kind == joinWithoutID {
		return f.join(ctx, busyShards[s.pick%len(busyShards)], s.kind == join)
	}
	for i := s.pick; ; i++ {
		suitable := slices.DeleteFunc(slices.Clone(f.hosts), func(h *host) bool { return !h.suits(s.kind) })
		if len(suitable) > 0 {
			return f.change(ctx, suitable[s.pick%len(suitable)], s.kind)
		}
		err := f.join(ctx, busyShards[i%len(busyShards)], true)
		if err == nil && s.kind == revive {
			err = f.change(ctx, f.hosts[len(f.hosts)-1], flap)
		}
		if err != nil {
			return err
		}
	}
}

// takesSteps is true for the live Nodes without a podCIDR that steps have added.
func (h *host) takesSteps() bool { return h.can != nil && h.died.IsZero() && h.podCIDR == "" }

func (h *host) suits(k kind) bool {
	switch {
	case !h.takesSteps():
		return false
	case k == flap:
		return h.ready
	case k == stop:
		return h.state == running && h.can[stop] != nil
	case k == revive:
		return !h.ready
	}
	return h.can[k] != nil
}

// change acts on the machine first, and its Node follows.
func (f *fleet) change(ctx context.Context, h *host, k kind) error {
	next := map[kind]state{flap: running, revive: running, stop: stopped, terminate: terminated, purge: vanished, destroy: vanished}[k]
	if next == terminated || next == vanished {
		h.died = time.Now()
	}
	if next == stopped && h.firstStopped.IsZero() {
		h.firstStopped = time.Now()
	}
	if next != h.state {
		if err := h.can[k](); err != nil {
			return err
		}
	}
	h.state, h.ready = next, k == revive
	// Whether a Node that is gone already was rightly deleted is for the checker to say.
	if err := f.cluster.SetReady(ctx, h.spec.Name, h.ready); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (f *fleet) truth() map[string]machine {
	f.mu.Lock()
	defer f.mu.Unlock()
	machines := map[string]machine{}
	for _, h := range f.hosts {
		machines[h.spec.Name] = h.machine
	}
	return machines
}
