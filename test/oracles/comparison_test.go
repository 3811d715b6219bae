package oracles

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
	"github.com/multiccm/multiccm/test/harness/process"
)

// outcome is what a CCM makes of a Node.
type outcome struct {
	ProviderID string
	Labels     map[string]string
	Addresses  []v1.NodeAddress
	Taints     []v1.Taint
	PodCIDRs   []string
}

// outcomeOf leaves out multiccm's own labels.
func outcomeOf(node *v1.Node) outcome {
	labels := maps.Clone(node.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, "multiccm.io/") })
	return outcome{node.Spec.ProviderID, labels, node.Status.Addresses, node.Spec.Taints, node.Spec.PodCIDRs}
}

func (s *site) startStock(program string, env []string, args ...string) *ccm.CCM {
	s.t.Helper()
	return ccm.StartForTest(s.t, s.Cluster, ccm.Options{Program: must(process.Find(program)), User: "stock", Env: env, Args: args})
}

// awaitRouted returns the Node once it has a podCIDR, and that has a route.
func (s *site) awaitRouted(name string) (node *v1.Node) {
	s.t.Helper()
	cluster.Eventually(s.t, name+" is routed", func(ctx context.Context) (err error) {
		isRouted := func(c v1.NodeCondition) bool {
			return c.Type == v1.NodeNetworkUnavailable && c.Status == v1.ConditionFalse
		}
		if node, err = s.Node(ctx, name); err == nil && !slices.ContainsFunc(node.Status.Conditions, isRouted) {
			err = fmt.Errorf("it has %v and %v", node.Spec.PodCIDRs, node.Status.Conditions)
		}
		return err
	})
	return node
}

// takeOver starts multiccm on what the stock CCM has left, and expects that it writes only the route of one more Node.
func (s *site) takeOver(stock *ccm.CCM, cloud *faultproxy.Proxy, env, args []string, next cluster.NodeSpec) {
	s.t.Helper()
	stock.Close()
	cloud.ResetCalls()
	ccm.StartForTest(s.t, s.Cluster, ccm.Options{Env: env, Args: args})
	s.awaitRouted(s.join(next).Name)
	writes := slices.DeleteFunc(cloud.Calls(), func(c faultproxy.Call) bool { return c.Method == "GET" })
	if len(writes) != 1 {
		s.t.Errorf("after the take-over, there are %d writes", len(writes))
	}
}

func TestGCENodesAndRoutesAreAsUnderTheStockCCM(t *testing.T) {
	t.Parallel()
	instances := []gcedouble.Instance{
		{Name: "plain", Zone: gcedouble.Zones()[0], IP: "10.0.0.2"},
		{Name: "public", Zone: gcedouble.Zones()[1], IP: "10.0.0.3", ExternalIP: "198.19.0.3", SecondIP: "10.1.0.3", MachineType: "n2-custom-2-4096"},
		{Name: "dual", Zone: gcedouble.Zones()[2], IP: "10.0.0.4", IPv6: "fd20::4:0:0", AliasRange: "10.8.0.0/24"},
	}
	type result struct {
		Nodes  []outcome
		Routes map[string]gcedouble.Route
	}
	run := func(isStock bool) (r result) {
		s, gce := newSite(t), gcedouble.NewForTest(t)
		args := []string{"--cloud-provider=gce", "--cloud-config=" + s.file("gce.conf", gce.Config()), "--cluster-cidr=10.244.0.0/16",
			"--cluster-name=a-cluster-with-a-very-long-name", "--leader-elect=false", "--controllers=*,-service"}
		var replica *ccm.CCM
		if isStock {
			replica = s.startStock(gceCCM, gce.Env(), append(slices.Clone(args), "--allocate-node-cidrs", "--route-reconciliation-period=1s",
				"--webhook-bind-address=127.0.0.1", fmt.Sprint("--webhook-secure-port=", must(process.FreePort())))...)
		} else {
			replica = ccm.StartForTest(t, s.Cluster, ccm.Options{Env: gce.Env(), Args: args})
		}
		r.Routes = map[string]gcedouble.Route{}
		for i, instance := range instances {
			gce.AddInstance(instance)
			node := s.awaitRouted(s.join(cluster.NodeSpec{Name: instance.Name, PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/24", i)}}).Name)
			r.Nodes = append(r.Nodes, outcomeOf(node))
			for _, route := range gce.Routes() {
				if prefix, isIts := strings.CutSuffix(route.Name, string(node.UID)); isIts {
					route.Name = prefix + "UID"
					r.Routes[node.Name] = route
				}
			}
		}
		if isStock {
			next := gce.AddInstance(gcedouble.Instance{}).NodeSpec()
			next.PodCIDRs = []string{"10.244.9.0/24"}
			s.takeOver(replica, gce.Proxy, gce.Env(), args, next)
		}
		return r
	}
	stock, ours := run(true), run(false)
	if diff := gocmp.Diff(stock, ours); diff != "" || len(ours.Routes) != len(instances) {
		t.Errorf("%d routes (-stock +ours):\n%s", len(ours.Routes), diff)
	}
}

func TestAzureNodesAndRoutesAreAsUnderTheStockCCM(t *testing.T) {
	t.Parallel()
	machines := []armdouble.VM{
		{Name: "single", Zone: "1", IP: "10.64.1.4", PublicIP: "198.18.1.4"},
		{Name: "7", Set: "Uniform", FaultDomain: 2, IP: "10.64.1.5", Size: "Standard_B4ms"},
		{Name: "10", Set: "Uniform", Zone: "3", IP: "10.64.1.6", PublicIP: "198.18.1.6"},
		{Name: "flex_1a2b", ComputerName: "flex00AB", Set: "flex", Flexible: true, Zone: "2", IP: "10.64.1.7"},
	}
	type result struct {
		Nodes  []outcome
		Routes []armdouble.Route
	}
	run := func(isStock bool) (r result) {
		s, arm := newSite(t), armdouble.NewForTest(t)
		arm.Hasten(100)
		config := s.file("azure.json", arm.Config(`"enableVmssFlexNodes":true,"routeUpdateIntervalInSeconds":1,"routeUpdateWaitingInSeconds":1,"disableAPICallCache":true`))
		args := []string{"--cloud-provider=azure", "--cloud-config=" + config, "--cluster-cidr=10.244.0.0/16", "--allocate-node-cidrs", "--leader-elect=false"}
		var added []armdouble.VM
		for _, vm := range machines {
			added = append(added, arm.AddVM(vm))
		}
		var replica *ccm.CCM
		if isStock {
			replica = s.startStock(azureCCM, arm.Env(), append(slices.Clone(args), "--controllers=*,-cloud-node,-service", "--route-reconciliation-period=1s")...)
		} else {
			replica = ccm.StartForTest(t, s.Cluster, ccm.Options{Env: arm.Env(), Args: args})
		}
		for _, vm := range added {
			spec := cluster.NodeSpec{Name: vm.NodeName(), SystemUUID: vm.UUID, Uninitialized: true}
			stop := func() {}
			if isStock {
				// It finds only the kind of VM that its file names.
				vmType := map[bool]string{false: "vmss", true: "vmssflex"}[vm.Flexible]
				if vm.Set == "" {
					vmType = "standard"
				}
				stop = s.startNodeManager(spec.Name, s.file("azure.json", arm.Config(fmt.Sprintf(`"vmType":%q`, vmType))), arm.Env())
			}
			o := outcomeOf(s.awaitRouted(s.join(spec).Name))
			stop()
			o.ProviderID = strings.Replace(o.ProviderID, arm.Subscription, "SUBSCRIPTION", 1)
			// cloud-node-manager's usual order is that of the metadata service, whose address cannot be changed for a test.
			slices.SortFunc(o.Addresses, func(a, b v1.NodeAddress) int { return cmp.Compare(a.Type, b.Type) })
			r.Nodes = append(r.Nodes, o)
		}
		r.Routes = arm.Routes()
		if isStock {
			s.takeOver(replica, arm.Proxy, arm.Env(), args, arm.AddVM(armdouble.VM{}).NodeSpec())
		}
		return r
	}
	stock, ours := run(true), run(false)
	if diff := gocmp.Diff(stock, ours); diff != "" || len(ours.Routes) != len(machines) {
		t.Errorf("%d routes (-stock +ours):\n%s", len(ours.Routes), diff)
	}
}

// startNodeManager runs cloud-node-manager for one Node. It reads Resource Manager, and not the metadata service.
// It finds its zone by the host's name, so it gets a UTS namespace of its own.
func (s *site) startNodeManager(node, config string, env []string) (stop func()) {
	s.t.Helper()
	manager := process.StartForTest(s.t, process.Options{Name: azureNodeManager, Path: "unshare", Env: env, Args: []string{
		"--uts", "--map-root-user", "sh", "-c", `hostname "$0" && exec "$@"`, node, must(process.Find(azureNodeManager)),
		"--node-name=" + node, "--use-instance-metadata=false", "--cloud-config=" + config, "--enable-deprecated-beta-topology-labels",
		"--kubeconfig=" + must(s.Kubeconfig(cluster.User{Name: "node-manager", Admin: true})), "--secure-port=0",
	}})
	return manager.Kill
}
