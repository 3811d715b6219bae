package e2e

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestADeadVCenterDoesNotDelayAnothersNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	dead, healthy := w.addVCenter("vsphere"), w.newVCenter("vsphere")
	w.configure("vsphere", vcenter.Config(dead.Server, healthy.Server))
	w.start()
	stranded, withID, withoutID := w.addNode(dead), healthy.launch(), healthy.launch()
	withoutID.ProviderID = ""

	const read = "RetrievePropertiesEx"
	hang := dead.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang()})
	dead.Proxy.ResetCalls()
	w.setReady(false, stranded.Name)
	unanswered := func(call faultproxy.Call) bool { return !call.Forwarded && call.Completed.IsZero() }
	var earlier int
	w.eventually("a read hangs", func(context.Context) error {
		calls := dead.Proxy.Calls(read)
		if earlier = len(calls); !slices.ContainsFunc(calls, unanswered) {
			return errors.New("none does")
		}
		return nil
	})

	late := w.join(dead.launch().NodeSpec)
	w.join(withID.NodeSpec)
	w.join(withoutID.NodeSpec)
	w.awaitNode(withID.Name, initializedBy("vsphere"))
	w.awaitNode(withoutID.Name, initializedBy("vsphere"))
	if !slices.ContainsFunc(dead.Proxy.Calls(read)[:earlier], unanswered) {
		t.Error("the Nodes were initialised only after the reads from the dead vCenter had timed out")
	}

	hang.Remove()
	w.awaitNode(late, initializedBy("vsphere"))
}

func TestUnreachableCloudsStopNeitherTheStartNorOtherShards(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	healthy, west, vsphere := w.addEC2("aws", "us-east-1"), w.addEC2("aws-west", "us-west-2"), w.addVCenter("vsphere")
	west.proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang()})
	vsphere.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
	waiting := []machine{west.launch(), vsphere.launch()}
	for _, m := range waiting {
		w.join(m.NodeSpec)
	}

	replica := w.start()
	w.must(replica.WaitReady(t.Context()))
	w.outlastGrace(healthy)
	w.awaitEvent("Lease", "multiccm-vsphere", "EndpointFailing")
	w.awaitMetric(replica, "multiccm_endpoint_up", "vsphere", 0)

	west.proxy.RemoveRules()
	vsphere.Proxy.RemoveRules()
	for _, m := range waiting {
		w.awaitNode(m.Name, initializedBy(m.shard))
	}
}

// joinWithIDs registers a dead, new Node for each name and providerID.
func (w *world) joinWithIDs(providerIDs map[string]string) (names []string) {
	w.t.Helper()
	for name, providerID := range providerIDs {
		names = append(names, w.join(cluster.NodeSpec{Name: name, ProviderID: providerID, Uninitialized: true, NotReady: true}))
	}
	return names
}

func TestMalformedIDsHoldUpNoOtherNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	malformed := w.joinWithIDs(map[string]string{
		"placeholder":    "aws:///us-east-1b/i-placeholder-pool-2",
		"hyperpod":       "aws:///us-east-1b/sagemaker/cluster/hyperpod-abc-i-0123456789abcdef0",
		"wildcard":       "aws:///us-east-1b/i-*",
		"too-short":      "aws:///us-east-1b/i-123",
		"no-path":        "aws://",
		"only-slashes":   "aws:////",
		"bad-fargate":    "aws:///us-east-1b/fargate-",
		"scheme-alone":   "aws",
		"no-scheme":      "://",
		"no-uuid":        "vsphere://",
		"not-a-uuid":     "vsphere://</uuid>&\n",
		"zero-uuid":      "vsphere://00000000-0000-0000-0000-000000000000",
		"doubled-scheme": "vsphere://vsphere://42176c0e-93ab-4f25-b8d1-60c7e5a9f301",
	})
	// All join before the start, and so would share a batch.
	sound := []machine{ec2.launch(), vsphere.launch()}
	for _, m := range sound {
		w.join(m.NodeSpec)
	}
	replica := w.start(noBrake)

	for _, m := range sound {
		w.awaitNode(m.Name, initializedBy(m.shard))
	}
	w.outlastGrace(ec2)
	w.expectUntouched(replica, malformed...)
	if lines := replica.Grep(readFailed); len(lines) > 0 {
		t.Errorf("malformed IDs made lookups fail: %q", lines)
	}
}

// faultyTypes are the backends of a build made with the public API alone. Shard
// "erratic" fails as a machine's ID says, and "doomed" panics at every lookup.
func faultyTypes() []providers.Type {
	erratic, doomed := providertest.NewCloud("erratic"), providertest.NewCloud("doomed")
	erratic.Put(providertest.Instance{ID: "sound", Machine: providers.Machine{
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}},
	}})
	erratic.Intercept(misbehave)
	doomed.Intercept(func(context.Context, []providers.Query, func(int, providers.Result), providertest.LookupFunc) {
		panic("every lookup panics")
	})
	return []providers.Type{aws.Type(), erratic.Type(), doomed.Type()}
}

func misbehave(ctx context.Context, queries []providers.Query, answer func(int, providers.Result), next providertest.LookupFunc) {
	if slices.ContainsFunc(queries, func(q providers.Query) bool { return q.ID == "panic" }) {
		panic("one Node spoils its batch")
	}
	next(ctx, queries, func(i int, result providers.Result) {
		switch queries[i].ID {
		case "silence":
		case "empty-answer":
			answer(i, providers.Result{})
		case "empty-machine":
			answer(i, providers.Result{State: providers.Running})
		default:
			answer(i, result)
		}
	})
}

func TestPanicsAndEmptyAnswersHoldUpNoOtherNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addEC2("aws", "us-east-1")
	afflicted := w.joinWithIDs(map[string]string{
		"panic":         "erratic://panic",
		"silence":       "erratic://silence",
		"empty-answer":  "erratic://empty-answer",
		"empty-machine": "erratic://empty-machine",
		"doomed":        "doomed://any",
	})
	w.joinWithIDs(map[string]string{"sound": "erratic://sound"})

	self, err := os.Executable()
	w.must(err)
	options := w.options("--enabled-providers=erratic,doomed", noBrake)
	options.Program, options.Env = self, append(options.Env, faultyBuildVariable+"=1")
	replica := w.startWith(options)

	w.awaitNode("sound", initializedBy("erratic"))
	for _, name := range afflicted {
		w.awaitEvent("Node", name, "MachineLookupFailed")
	}
	w.outlastGrace(ec2)
	w.expectUntouched(replica, afflicted...)
	w.expectCleanStop(replica)
}
