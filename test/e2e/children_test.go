package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestAStockCCMIsAWholeShardBesideVSphere(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vCenter := w.addVCenter("vsphere")
	account := w.addBalancing("amazon")
	cloud := &motoCloud{Account: account.Account, w: w, shard: "amazon"}
	w.runStockAWS("amazon", account.Access, "schemes: [aws]")
	others := w.createServices(
		newService("of-vsphere", 30020, settings{}, withClass("multiccm.io/vsphere")), newService("of-metallb", 30021, settings{}, withClass("metallb")))
	replica := w.start("--default-load-balancer=amazon", quickRenewals)

	t.Log("Its Nodes are initialised on its answers, with or without a providerID.")
	vm := w.addNode(vCenter)
	foreign := w.join(cluster.NodeSpec{Name: "of-gce", ProviderID: "gce://project/zone/vm", Uninitialized: true, NotReady: true})
	w.setReady(false, vm.Name)
	own := account.addNodes(2)
	unnamed := cloud.launch()
	providerID := unnamed.ProviderID
	unnamed.ProviderID = ""
	node := w.awaitNode(w.join(unnamed.NodeSpec), initializedBy("amazon"), withLabel(v1.LabelTopologyRegion, account.Region))
	if node.Spec.ProviderID != providerID || node.Labels["topology.k8s.aws/zone-id"] == "" || node.Labels[v1.LabelInstanceTypeStable] == "" {
		t.Errorf("the Node has %v and %+v", node.Labels, node.Spec)
	}

	t.Log("A stopped machine's Node is tainted, and a dead one's waits out our grace period.")
	unnamed.stop()
	w.setReady(false, unnamed.Name)
	w.awaitNode(unnamed.Name, tainted(cloudapi.TaintNodeShutdown, true))
	unnamed.terminate()
	w.awaitDeleted(unnamed.Name)
	w.awaitEvent("Node", unnamed.Name, "DeletingNode", "not found for the whole grace period")

	t.Log("It serves its own Services, by default and by class, with its own Nodes.")
	services := w.serve(newService("plain", 30010, nil), newService("classed", 30011, nil, withClass("multiccm.io/amazon")))
	account.awaitTargets(services, own...)
	w.awaitServiceEvents(services, "EnsuredLoadBalancer")
	own = append(own, account.addNodes(1)...)
	account.awaitTargets(services, own...)
	w.awaitOutput("status", "amazon stock/amazon", "has a stock CCM for nodes, which runs", "has a stock CCM for services, which runs")
	w.deleteServices(services...)
	for _, service := range services {
		if pools, _ := account.Targets(t.Context(), balancerName(service)); len(pools) > 0 {
			t.Errorf("Service %s has left its load balancer", service.Name)
		}
	}

	// The child logs the name of whatever it deals with.
	w.expectServicesUntouched(replica, others...)
	w.expectUntouched(replica, foreign)
	w.expectKept(replica, vm.Name)
	w.expectWritesByOwners(vm)
	if len(replica.Grep(`child="nodes"`, `shard="amazon"`, own[0])) == 0 {
		t.Error("the log has no line of the child about its own Node")
	}
	for _, name := range []string{vm.Name, foreign, "of-vsphere", "of-metallb"} {
		if lines := replica.Grep("child=", name); len(lines) > 0 {
			t.Errorf("the child has seen %s: %s", name, lines[0])
		}
	}
	w.awaitMetric(replica, "multiccm_stock_ccm_refused_requests_total", "amazon", 0)
	w.expectSecretsKept(replica, account.SecretKey)
}

func TestAStockCCMServesTheServicesOfABuiltInShard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")

	t.Log("The stock CCM has made a load balancer on its own.")
	alone := w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{"--cloud-config=" + w.configPath("aws"), "--configure-cloud-routes=false", "--leader-elect=false"}})
	specs := account.launchNodes(2)
	nodes := []string{w.join(specs[0]), w.join(specs[1])}
	inherited := w.createServices(newService("inherited", 30009, nil))
	account.awaitTargets(inherited, nodes...)
	w.awaitServiceEvents(inherited, "EnsuredLoadBalancer")
	alone.Close()
	before := account.snapshot(inherited...)

	t.Log("Its child cannot be asked whose that is, so the user is.")
	w.runStockAWS("aws", account.Access)
	replica := w.start("--default-load-balancer=none")
	w.awaitEvent("Service", "inherited", "ServiceUnserved", "multiccm.io/shard=aws")
	w.forgetEvents()
	w.annotateService("inherited", shardLabel, "aws")
	w.awaitEvent("Service", "inherited", "EnsuredLoadBalancer", "Shard aws")
	account.expectState("after the adoption", before, inherited...)
	if children := w.childrenOf("aws"); len(children) != 1 {
		t.Errorf("the shard has the children %v, want only the one for Services", children)
	}

	t.Log("A failure is shown, and a change of type deletes the load balancer.")
	network := w.serve(newService("network", 30010, settings{"type": "nlb"}, withClass("multiccm.io/aws")))
	account.awaitTargets(network, nodes...)
	w.createServices(newService("udp", 30011, nil, withUDP, withClass("multiccm.io/aws")))
	w.awaitEvent("Service", "udp", "SyncLoadBalancerFailed", "UDP")
	w.awaitOutput("explain service/udp", "the stock CCM reports")
	w.patchService("network", `{"spec":{"type":"ClusterIP"}}`)
	w.eventually("the Service is released", func(ctx context.Context) error {
		s, err := w.services().Get(ctx, "network", metav1.GetOptions{})
		if err == nil && len(s.Finalizers)+len(s.Status.LoadBalancer.Ingress)+len(s.Status.Conditions) > 0 {
			err = fmt.Errorf("it has %v and %+v", s.Finalizers, s.Status)
		}
		return err
	})

	t.Log("A Service that passes to another shard keeps its load balancer: the child is restarted, and never sees it go.")
	earlier := w.childrenOf("aws")
	w.annotateService("inherited", shardLabel, "elsewhere")
	w.awaitEvent("Service", "inherited", "OwnerUnchanged")
	w.patchService("inherited", `{"status":{"conditions":[{"type":"multiccm.io/Owner","status":"True","reason":"Recorded","message":"elsewhere","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`, "status")
	w.awaitChildren("aws", 1, earlier...)
	w.deleteServices(must(w.services().Get(t.Context(), "udp", metav1.GetOptions{})))
	account.expectState("at the end", before, inherited...)
	w.awaitMetric(replica, "multiccm_stock_ccm_restarts_total", "aws", 0)
}

// addStockEC2 enables a shard whose two children reach an EC2 double.
func (w *world) addStockEC2(shard string) *ec2Cloud {
	w.t.Helper()
	c := w.addEC2(shard, "us-east-1")
	w.runStockAWS(shard, c.Access, "schemes: [aws]")
	return c
}

func TestAChildIsGoneBeforeAnotherReplicaStartsItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addStockEC2("amazon")
	leader := w.startAs("replica-0", briefLeases()...)
	children := w.awaitChildren("amazon", 2)
	for i, end := range []func(*ccm.CCM) error{
		(*ccm.CCM).Stop,
		func(c *ccm.CCM) error { return c.Signal(syscall.SIGKILL) },
		(*ccm.CCM).Freeze,
	} {
		standby := w.startAs(fmt.Sprint("replica-", i+1), briefLeases()...)
		w.must(end(leader))
		children = w.awaitChildren("amazon", 2, children...)
		w.addNode(ec2)
		leader = standby
	}

	t.Log("A child that is killed comes back, and so do both when their file changes.")
	w.must(syscall.Kill(children[0], syscall.SIGKILL))
	w.awaitEvent("Lease", "multiccm-amazon", "StockCCMExited", "was killed by signal 9")
	children = w.awaitChildren("amazon", 2, children[0])
	w.configure("amazon", ec2.config("; A comment."))
	w.awaitChildren("amazon", 2, children...)
	w.addNode(ec2)
	w.must(leader.Stop())
	if left := w.childrenOf("amazon"); len(left) > 0 {
		t.Errorf("the children %v have outlived their replica", left)
	}
}

func TestAChildsDeletionsPassTheBrake(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addStockEC2("amazon")
	replica := w.start("--node-status-update-frequency=1s")
	var names []string
	instances := ec2.LaunchMany(6, ec2double.Instance{})
	for _, instance := range instances {
		names = append(names, w.join(hostNode(instance.Host)))
	}
	for _, name := range names {
		w.awaitNode(name, initializedBy("amazon"))
	}

	t.Log("While the cloud fails, the child says nothing, and nothing is marked.")
	outage := ec2.proxy.Add(faultproxy.Rule{Fault: faultproxy.EC2Error(403, "UnauthorizedOperation", "no")})
	w.setReady(false, names[0])
	w.awaitCount("failed calls", 30, outage.Hits)
	w.awaitNode(names[0], markedMissing(false))

	t.Log("The credentials now see no machine. Alone, the stock CCM would delete the Node.")
	for _, instance := range instances {
		ec2.Edit(instance.ID, func(in *ec2double.Instance) { in.Hidden = true })
	}
	outage.Remove()
	w.awaitEvent("Node", names[0], "DeletionBrake")
	w.expectKept(replica, names...)
}

func TestAChildThatCannotRunDisturbsNoOtherShard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ec2 := w.addEC2("aws", "us-east-1")
	w.env = append(w.env, "AWS_SECRET_ACCESS_KEY=of-another-shard")
	script := w.writeFile("ccm", "#!/bin/sh\necho \"token $TOKEN, key [$AWS_SECRET_ACCESS_KEY]\"\ncat \"${1#*=}\" /dev/fd/3\nexit 3\n")
	w.must(os.Chmod(script, 0o700))
	config, token := w.writeFile("acme.json", `{"aadClientSecret": "file-s3cret"}`), w.writeFile("token", "env-s3cret\n")
	files := map[string]string{
		"exits":    fmt.Sprintf("command: [%s, --cloud-config=%s]\nenvFiles: {TOKEN: %s}", script, config, token),
		"absent":   "command: [/no/such/ccm]",
		"plain":    "command: [" + config + "]",
		"conflict": "command: [" + script + ", --leader_elect, --kubeconfig, /etc/kubeconfig]",
		"typo":     "comand: [" + script + "]",
	}
	for shard, file := range files {
		w.shardArgs = append(w.shardArgs, "--enabled-providers="+shard)
		w.useStockCCM(shard, file+"\nschemes: ["+shard+"]")
	}
	replica := w.start(quickRenewals)
	for shard, texts := range map[string][]string{
		"absent":   {"absent.yaml: command (line 1): /no/such/ccm does not exist"},
		"plain":    {"acme.json is not executable"},
		"conflict": {"remove --kubeconfig, because", "remove --leader-elect, because"},
		"typo":     {`unknown key "comand"; did you mean "command"?`},
	} {
		w.awaitEvent("Lease", "multiccm-"+shard, "ConfigInvalid", texts...)
	}
	w.awaitEvent("Lease", "multiccm-exits", "StockCCMExited", "has exited with code 3")
	w.awaitLog(replica, "exits", `token \[masked\], key \[\]`)
	w.awaitLog(replica, "exits", `aadClientSecret.*\[masked\]`)
	w.awaitLog(replica, "exits", `token: \[masked\]`)
	w.awaitOutput("status", "has a stock CCM for nodes, which is down; restarts:")
	w.awaitOutput("doctor", "ERROR StockCCMExited shard/exits", "has exited with code 3")
	w.addNode(ec2)
	w.expectSecretsKept(replica, "s3cret")
	events := must(w.Events(t.Context(), "Lease", "multiccm-exits"))
	if slices.ContainsFunc(events, func(e v1.Event) bool { return strings.Contains(e.Message, "masked") }) {
		t.Errorf("the child's output is in an Event: %v", events)
	}
}
