package chaos

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

// world is one cluster with two installations, in clouds that another cluster
// uses too. README.md has a table of the shards.
type world struct {
	*fleet
	t        *testing.T
	services *services
	replicas map[string]*replica

	aws        *awsCloud
	onPremises *vSphereCloud
	endpoints  []*endpoint
	children   *children

	otherClusterID string
	foreign        []object

	// tampering holds the rules with which a test breaks the product.
	tampering rules

	doneMu sync.Mutex
	done   map[kind]int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, aws: newAWSCloud(t), onPremises: newVSphereCloud(t), replicas: map[string]*replica{}, done: map[kind]int{}}
	traces := runOtherCluster(t, w.aws, w.onPremises)
	w.otherClusterID, w.foreign = traces.id, traces.machines
	for _, r := range w.recorders() {
		objects, err := r.begin(t.Context())
		must(t, err)
		w.foreign = append(w.foreign, objects...)
	}

	east := ec2double.StartForTest(t, ec2double.Options{})
	blueAccount, greenAccount, unservedAccount := east.Account("111111111111"), east.Account("222222222222"), east.Account("333333333333")
	blue, blueEndpoint := newEC2Shard(t, eastBlue, east, blueAccount)
	green, greenEndpoint := newEC2Shard(t, eastGreen, east, greenAccount)
	stock, stockEndpoint, children := newStockShard(t, east, east.Account("444444444444"))
	w.children = children
	w.endpoints = []*endpoint{blueEndpoint, greenEndpoint, stockEndpoint, w.aws.endpoint, w.onPremises.vCenterEndpoint, w.onPremises.nsxEndpoint}

	c := cluster.StartForTest(t, cluster.Options{})
	servers, bmcEndpoint := newStaticShard(t, c)
	w.endpoints = append(w.endpoints, bmcEndpoint)
	w.fleet = &fleet{cluster: c, shards: map[string]*shard{
		eastBlue: blue, eastGreen: green, westBlue: w.aws.newShard(t, westBlue), westGreen: w.aws.newShard(t, westGreen), vsphere: w.onPremises.newShard(t),
		static: servers, amazon: stock,
	}}
	for _, create := range []func(*testing.T) (*shard, *endpoint){newAzureShard, newGCEShard, newOCIShard} {
		s, e := create(t)
		w.shards[s.name] = s
		w.endpoints = append(w.endpoints, e)
	}
	must(t, w.populate(t.Context(), blueAccount, unservedAccount))
	w.addReplica("blue-1", eastBlue, westBlue, vsphere, static, amazon, azure, oci)
	w.addReplica("blue-2", eastBlue, westBlue, vsphere, static, amazon, azure, oci)
	w.addReplica("green-1", eastGreen, westGreen, vsphere, static, azure, gce)
	w.startServices()
	return w
}

func (w *world) recorders() []*recorder {
	return []*recorder{w.aws.recorder, w.onPremises.nsxEndpoint.recorder}
}

func (w *world) addReplica(name string, shards ...string) {
	var args, env []string
	for _, shard := range shards {
		args = append(args, w.shards[shard].args(name)...)
		env = append(env, w.shards[shard].env...)
		if slices.Contains(outOfServiceShards, shard) {
			args = append(args, "--out-of-service-taint="+shard)
		}
	}
	w.replicas[name] = newReplica(w.t, w.cluster, name, args, env)
}

func (w *world) startServices() {
	w.services = newServices(w.cluster)
	must(w.t, w.services.addForeign(w.t.Context()))
	var running sync.WaitGroup
	running.Go(func() {
		if err := w.services.run(w.t.Context()); err != nil {
			w.t.Error(err)
		}
	})
	w.t.Cleanup(running.Wait)
}

// observe returns the history so far, and whether no Service is still to come
// back. It reads the logs of writes only if withWrites is set.
func (w *world) observe(withWrites bool) (h history, idle bool) {
	w.t.Helper()
	ctx := w.t.Context()
	w.services.mu.Lock()
	defer w.services.mu.Unlock()
	h = history{
		machines: w.truth(), periods: w.services.truth(), foreign: w.foreign,
		nodes: map[string]*v1.Node{}, renewDeadline: renewDeadline, workers: workersPerTerm,
	}
	nodes, err := w.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	must(w.t, err)
	for i, node := range nodes.Items {
		h.nodes[node.Name] = &nodes.Items[i]
	}
	h.services, err = w.services.list(ctx)
	must(w.t, err)
	for _, r := range w.recorders() {
		objects, balancers, err := r.snapshot(ctx, w.foreign)
		must(w.t, err)
		h.objects = append(h.objects, objects...)
		h.balancers = append(h.balancers, balancers...)
	}
	if withWrites {
		w.addWrites(&h)
	}
	return h, w.services.idle()
}

// addWrites cuts all the logs at one moment, so that none shows an effect whose cause another lacks.
func (w *world) addWrites(h *history) {
	w.t.Helper()
	now := time.Now()
	audit := w.cluster.AuditForTest(w.t, cluster.AuditQuery{})
	h.audit = slices.DeleteFunc(audit, func(e cluster.AuditEntry) bool { return e.Received.After(now) })
	for _, r := range w.recorders() {
		h.calls = append(h.calls, r.sentBefore(now)...)
	}
}

// settle gives some shards new Nodes, and returns the first history that ends in a converged
// state. If none does, it fails the test and returns the last, for the checker to say why.
func (w *world) settle() (h history, converged bool) {
	w.t.Helper()
	must(w.t, w.burst(w.t.Context()))
	ctx, cancel := context.WithTimeout(w.t.Context(), *patience)
	defer cancel()
	var idle bool
	for !converged && ctx.Err() == nil {
		time.Sleep(time.Second)
		var r result
		h, idle = w.observe(false)
		r.checkConvergence(h)
		converged = idle && len(r.violations) == 0
	}
	if !converged {
		w.t.Errorf("The cluster did not converge within %v. Every Service that was due has come back: %t", *patience, idle)
	}
	w.addWrites(&h)
	return h, converged
}

func (w *world) check(h history) result {
	w.t.Helper()
	r, err := check(h)
	must(w.t, err)
	return r
}
