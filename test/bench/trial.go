package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

const (
	// kubelets is how many requests the stand-ins for the kubelets have in flight.
	kubelets = 32

	// floorWorkers patch beside them, as a CCM's would.
	floorWorkers = 64

	// A CCM has settled once it has made no call for quietSpell, and used at most
	// quietCPUShare of a core in that time.
	quietSpell    = 700 * time.Millisecond
	quietCPUShare = 0.045

	// quietSpellWithServices outlasts the time for which changes of Nodes are batched.
	quietSpellWithServices = 2500 * time.Millisecond
)

// trial is one contender on a cluster and a cloud of its own.
type trial struct {
	who     contender
	dir     string
	cluster *cluster.Cluster
	fleet   *fleet
	nodes   coreclient.NodeInterface
	witness *witness

	// balancers is nil in a scenario without Services.
	balancers *balancers

	// ccm is nil for the floor.
	ccm      *ccm.CCM
	cleanups []func()
}

// start leaves a cluster without Nodes, and a CCM that acts and has settled. Call close even if it fails.
func (t *trial) start(ctx context.Context, s scenario) (err error) {
	if t.dir, err = os.MkdirTemp("", "multiccm-bench-"); err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, func() { _ = os.RemoveAll(t.dir) })
	if s.balanced {
		t.fleet, t.balancers, err = t.who.newBalancers(ctx, s.machines)
	} else {
		t.fleet, err = t.who.newFleet(s.machines)
	}
	if err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, t.fleet.close)
	if t.cluster, err = cluster.Start(ctx, cluster.Options{NoAudit: !s.idle}); err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, func() { _ = t.cluster.Close() })

	config := rest.CopyConfig(t.cluster.Config)
	config.ContentType, config.DisableCompression = runtime.ContentTypeProtobuf, true
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	t.nodes = client.CoreV1().Nodes()
	if t.witness, err = startWitness(ctx, client); err != nil {
		return err
	}
	t.cleanups = append(t.cleanups, t.witness.stop)
	if t.who == floor {
		return nil
	}
	if err := uncachePrograms(); err != nil {
		return err
	}
	if t.ccm, err = t.startReplica(ctx); err != nil {
		return err
	}
	if t.who == asChild {
		for _, child := range []string{"nodes", "services"} {
			err = errors.Join(err, t.ccm.WaitForOutput(ctx, "The stock CCM is running", `child="`+child+`"`))
		}
	}
	return errors.Join(err, t.awaitHolder(ctx), t.settle(ctx, t.ccm))
}

func (t *trial) close() {
	for i := len(t.cleanups) - 1; i >= 0; i-- {
		t.cleanups[i]()
	}
}

func (t *trial) startReplica(ctx context.Context) (*ccm.CCM, error) {
	options, err := t.who.options(t.fleet, t.dir)
	if err != nil {
		return nil, err
	}
	replica, err := ccm.Start(ctx, t.cluster, options)
	if err == nil {
		t.cleanups = append(t.cleanups, replica.Close)
	}
	return replica, err
}

func (t *trial) awaitHolder(ctx context.Context) error {
	return t.ccm.WaitUntil(ctx, func(ctx context.Context) error {
		lease, err := t.cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, t.who.lease(), metav1.GetOptions{})
		if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
			err = errors.New("the Lease has no holder")
		}
		return err
	})
}

// settle waits until the replica, and the simulator that works for it in this process, are idle.
func (t *trial) settle(ctx context.Context, replica *ccm.CCM) error {
	spell := quietSpell
	if t.balancers != nil {
		spell = quietSpellWithServices
	}
	for lastCPU, lastCalls := -time.Hour, -1; ; {
		usage, err := replica.Usage()
		if err != nil {
			return err
		}
		cpu, calls := usage.CPU+ownCPU(), t.fleet.calls()
		if (cpu-lastCPU).Seconds() <= quietCPUShare*spell.Seconds() && calls == lastCalls {
			return nil
		}
		lastCPU, lastCalls = cpu, calls
		if !notify.Sleep(ctx, realClock, spell, nil) {
			return ctx.Err()
		}
	}
}

// each acts for many kubelets at once.
func each(ctx context.Context, specs []cluster.NodeSpec, act func(context.Context, cluster.NodeSpec) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(kubelets)
	for _, spec := range specs {
		group.Go(func() error { return act(ctx, spec) })
	}
	return group.Wait()
}

// join registers Nodes, and returns the time until all have lost their taint.
func (t *trial) join(ctx context.Context, specs []cluster.NodeSpec) (time.Duration, error) {
	want, started := t.witness.initialised.Load()+int64(len(specs)), time.Now()
	var patching errgroup.Group
	workers := make(chan struct{}, floorWorkers)
	err := each(ctx, specs, func(kubelet context.Context, spec cluster.NodeSpec) error {
		_, err := t.nodes.Create(kubelet, spec.Node(), metav1.CreateOptions{})
		if err == nil && t.who == floor {
			patching.Go(func() error {
				workers <- struct{}{}
				defer func() { <-workers }()
				return t.patchTwice(ctx, spec)
			})
		}
		return err
	})
	if err = errors.Join(err, patching.Wait()); err == nil {
		err = t.witness.await(ctx, &t.witness.initialised, want)
	}
	return time.Since(started), err
}

// patchTwice is the floor: what any CCM writes to a new Node, with no cloud to ask and nothing to watch.
func (t *trial) patchTwice(ctx context.Context, spec cluster.NodeSpec) error {
	name := spec.Name
	addresses := fmt.Sprintf(`{"status":{"addresses":[{"type":"InternalIP","address":"10.0.0.4"},`+
		`{"type":"InternalDNS","address":%[1]q},{"type":"Hostname","address":%[1]q}]}}`, name)
	providerID := cmp.Or(spec.ProviderID, "aws:///us-east-1a/i-0123456789abcdef0")
	labels := `{"spec":{"taints":null,"providerID":"` + providerID + `"},"metadata":{"labels":{"topology.k8s.aws/zone-id":"sim1-az1",` +
		`"node.kubernetes.io/instance-type":"m5.large","beta.kubernetes.io/instance-type":"m5.large",` +
		`"topology.kubernetes.io/zone":"us-east-1a","failure-domain.beta.kubernetes.io/zone":"us-east-1a",` +
		`"topology.kubernetes.io/region":"us-east-1","failure-domain.beta.kubernetes.io/region":"us-east-1"}}}`
	_, err := t.nodes.Patch(ctx, name, types.MergePatchType, []byte(addresses), metav1.PatchOptions{}, "status")
	if err == nil {
		_, err = t.nodes.Patch(ctx, name, types.MergePatchType, []byte(labels), metav1.PatchOptions{})
	}
	return err
}

// report sets the Ready condition of Nodes in one request each, and renews their heartbeat.
func (t *trial) report(ctx context.Context, specs []cluster.NodeSpec, fields string) error {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready",%s}]}}`, fields)
	return each(ctx, specs, func(ctx context.Context, spec cluster.NodeSpec) error {
		_, err := t.nodes.Patch(ctx, spec.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		return err
	})
}

// terminate ends the first machines. It then lets the CCM settle, as their Nodes would stay Ready for most of a minute.
func (t *trial) terminate(ctx context.Context, count int) error {
	for i := range count {
		if err := t.fleet.terminate(i); err != nil {
			return err
		}
	}
	return t.settle(ctx, t.ccm)
}

// bury returns the time from the first Nodes' turning not Ready until all of them are deleted.
func (t *trial) bury(ctx context.Context, count int) (time.Duration, error) {
	started := time.Now()
	err := t.report(ctx, t.fleet.nodes[:count], fmt.Sprintf(`"status":"Unknown","lastTransitionTime":%q`, started.UTC().Format(time.RFC3339)))
	if err == nil {
		err = t.witness.await(ctx, &t.witness.deleted, int64(count))
	}
	return time.Since(started), err
}
