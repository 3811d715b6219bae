package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// newRoutedWorld has the shard aws, and one table with the cluster's tag.
func newRoutedWorld(t *testing.T) (w *world, c *routedCloud, table string) {
	t.Helper()
	w = newWorld(t)
	c = w.addRoutedMoto()
	return w, c, c.newTable(true)
}

func TestRoutesInAMixedClusterAreTheShardsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c, vsphere := w.addRoutedMoto(), w.addVCenter("vsphere")
	table, gateway := c.newTable(true), c.newGateway()

	first := c.joinInstance(moto.InstanceOptions{}, "10.244.1.0/24")
	second := c.joinInstance(moto.InstanceOptions{Untagged: true}, "10.244.2.0/24")
	vm := vsphere.launch()
	vm.PodCIDRs = []string{"10.244.10.0/24"}
	w.join(vm.NodeSpec)
	metal := []string{
		w.join(cluster.NodeSpec{Name: "behind-the-vpn", PodCIDRs: []string{"10.244.11.0/24"}}),
		w.join(cluster.NodeSpec{Name: "heir-of-a-dead-node", ProviderID: "metal3://a/b/c", PodCIDRs: []string{"10.244.12.0/24"}}),
		w.join(cluster.NodeSpec{Name: "unrouted", PodCIDRs: []string{"10.244.13.0/24"}}),
	}

	// The VPN instance has the cluster's tag, so only the Nodes behind it protect its routes.
	vpn, appliance := c.create(moto.InstanceOptions{}).ID, c.create(moto.InstanceOptions{Untagged: true}).ID
	others := routeTargets{
		"10.244.10.0/24": vpn, "10.244.11.0/24": vpn,
		"0.0.0.0/0": gateway, "10.244.20.0/24": gateway, "10.244.21.0/24": appliance,
		"10.244.128.0/17": first.ID, "10.244.64.0/18": blackhole, "192.168.0.0/24": first.ID,
	}
	c.addRoutes(table, others)
	c.addRoutes(table, routeTargets{
		"10.244.2.0/24": blackhole, "10.244.12.0/24": blackhole,
		"10.244.30.0/24": blackhole, "10.244.31.0/24": first.ID, "10.244.32.0/24": c.create(moto.InstanceOptions{}).ID,
	})

	replica := w.start(routeArgs(onlyOnEvents)...)
	own := routeTargets{"10.244.1.0/24": first.ID, "10.244.2.0/24": second.ID}
	c.awaitRoutes(table, others, own)
	w.awaitRouted(first, second)

	late := c.joinInstance(moto.InstanceOptions{}, "10.244.3.0/24")
	c.awaitRoutes(table, others, own, routeTargets{"10.244.3.0/24": late.ID})
	w.awaitRouted(late)
	w.removeNode(late.PrivateDNSName)
	c.awaitRoutes(table, others, own)

	w.must(c.Terminate(t.Context(), second.ID))
	w.setReady(false, second.PrivateDNSName)
	delete(own, "10.244.2.0/24")
	c.awaitRoutes(table, others, own)

	w.awaitNode(vm.Name, initializedBy("vsphere"), networkCondition("", ""))
	w.expectUntouched(replica, metal...)
	for _, call := range c.Proxy.Calls("CreateRoute", "DeleteRoute") {
		if others[call.Form.Get("DestinationCidrBlock")] != "" {
			t.Errorf("a call about somebody else's route: %v", call.Form)
		}
	}
}

func TestRoutesReachEveryTableFamilyAndInterface(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.addRoutedMoto()
	tables, untagged, edge := []string{c.newTable(true), c.newTable(true)}, c.newTable(false), c.newTable(true)
	_, err := c.EC2.AssociateRouteTable(t.Context(), &ec2.AssociateRouteTableInput{RouteTableId: &edge, GatewayId: aws.String(c.newGateway())})
	w.must(err)
	plain := c.joinInstance(moto.InstanceOptions{IPv6: true}, "10.244.1.0/24", "fd00:10:0:1::/64")
	several := c.joinInstance(moto.InstanceOptions{IPv6: true, ExtraInterfaces: 2}, "10.244.2.0/24", "fd00:10:0:2::/64")
	staying := routeTargets{"10.244.2.0/24": several.ID, "fd00:10:0:2::/64": several.ID}

	replica := w.start(routeArgs()...)
	for _, table := range tables {
		c.awaitRoutes(table, staying, routeTargets{"10.244.1.0/24": plain.ID, "fd00:10:0:1::/64": plain.ID})
	}
	w.awaitRouted(plain, several)
	if aws.ToBool(c.instance(t.Context(), plain.ID).SourceDestCheck) {
		t.Error("the instance with one interface still checks sources and destinations")
	}
	c.expectOnlyThePrimaryForwards(several.ID, tables[0])

	w.removeNode(plain.PrivateDNSName)
	for _, table := range tables {
		c.awaitRoutes(table, staying)
	}
	c.awaitRoutes(untagged)
	c.awaitRoutes(edge)

	c.Proxy.ResetCalls()
	c.expectNoChange("in a resync")

	c.removeRoute(tables[0], "10.244.2.0/24")
	c.addRoutes(tables[1], routeTargets{"10.244.9.0/24": plain.ID})
	for _, table := range tables {
		c.awaitRoutes(table, staying)
	}

	w.must(replica.Stop())
	w.configure("aws", c.Config("RouteTableID = "+untagged))
	c.removeRoute(tables[0], "10.244.2.0/24")
	w.start(routeArgs()...)
	c.awaitRoutes(untagged, staying)
	c.awaitResync()
	c.awaitRoutes(tables[0], routeTargets{"fd00:10:0:2::/64": several.ID})
}

func (c *routedCloud) expectOnlyThePrimaryForwards(instance, table string) {
	t := c.w.t
	t.Helper()
	routes, err := c.router.Routes(t.Context(), table)
	c.w.must(err)
	for _, eni := range c.instance(t.Context(), instance).NetworkInterfaces {
		out, err := c.EC2.DescribeNetworkInterfaces(t.Context(), &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{*eni.NetworkInterfaceId}})
		c.w.must(err)
		forwards := !aws.ToBool(out.NetworkInterfaces[0].SourceDestCheck)
		routed := slices.ContainsFunc(routes, func(r types.Route) bool { return aws.ToString(r.NetworkInterfaceId) == *eni.NetworkInterfaceId })
		if device := *eni.Attachment.DeviceIndex; forwards != (device == 0) || routed != (device == 0) {
			t.Errorf("device %d forwards: %t, has a route: %t", device, forwards, routed)
		}
	}
}

func TestAFullRouteTableIsReportedUntilItHasRoom(t *testing.T) {
	t.Parallel()
	w, c, table := newRoutedWorld(t)
	c.router.SetQuota(1)
	w.start(routeArgs()...)
	first := c.joinInstance(moto.InstanceOptions{}, "10.244.1.0/24")
	w.awaitRouted(first)

	second := c.joinInstance(moto.InstanceOptions{}, "10.244.2.0/24")
	w.awaitEvent("Node", second.PrivateDNSName, "FailedToCreateRoute", "table is full", table, "Routes per route table")
	w.awaitNode(second.PrivateDNSName, networkCondition(v1.ConditionTrue, "NoRouteCreated"))
	w.awaitRouted(first)

	c.router.SetQuota(2)
	w.awaitRouted(second)
	c.awaitRoutes(table, routeTargets{"10.244.1.0/24": first.ID, "10.244.2.0/24": second.ID})
}

func TestRoutesOutlastAStopAndAFailedLookup(t *testing.T) {
	t.Parallel()
	w, c, table := newRoutedWorld(t)
	node := c.joinInstance(moto.InstanceOptions{}, "10.244.1.0/24")
	own := routeTargets{"10.244.1.0/24": node.ID}
	w.start(routeArgs()...)
	w.awaitRouted(node)

	// The Node is still Ready when its route turns into a blackhole.
	c.Proxy.ResetCalls()
	w.must(c.Stop(t.Context(), node.ID))
	c.expectNoChange("for an instance that has just stopped")
	w.setReady(false, node.PrivateDNSName)
	w.awaitNode(node.PrivateDNSName, tainted(cloudapi.TaintNodeShutdown, true))
	c.awaitRoutes(table, routeTargets{"10.244.1.0/24": blackhole})
	w.must(c.Resume(t.Context(), node.ID))
	w.setReady(true, node.PrivateDNSName)
	w.awaitNode(node.PrivateDNSName, tainted(cloudapi.TaintNodeShutdown, false))
	c.expectNoChange("for an instance that was stopped and started")

	outage := c.Proxy.Add(faultproxy.Rule{Operation: "DescribeInstances", Fault: faultproxy.EC2Error(http.StatusInternalServerError, "InternalError", "Down.")})
	stale := routeTargets{"10.244.9.0/24": c.create(moto.InstanceOptions{}).ID}
	c.addRoutes(table, stale)
	c.removeRoute(table, "10.244.1.0/24")
	c.awaitResync()
	c.awaitRoutes(table, own, stale)
	outage.Remove()
	c.awaitRoutes(table, own)
}

func TestABlackholeToARunningInstanceIsReplaced(t *testing.T) {
	t.Parallel()
	w, c, table := newRoutedWorld(t)
	node := c.joinInstance(moto.InstanceOptions{}, "10.244.1.0/24")
	own := routeTargets{"10.244.1.0/24": node.ID}
	c.addRoutes(table, own)
	c.Proxy.Add(faultproxy.Rule{Operation: "DescribeRouteTables", Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		if c.Proxy.Count("DeleteRoute") > 0 {
			return body
		}
		return bytes.ReplaceAll(body, []byte(">active<"), []byte(">blackhole<"))
	})})

	w.start(routeArgs(onlyOnEvents)...)
	w.awaitRouted(node)
	c.awaitRoutes(table, own)
	if deletions := c.Proxy.Count("DeleteRoute"); deletions != 1 {
		t.Errorf("%d deletions, want 1", deletions)
	}
}

func TestRoutesOfTheStockCCMAreAdoptedAndMadeAlike(t *testing.T) {
	t.Parallel()
	w, c, table := newRoutedWorld(t)
	first := c.joinInstance(moto.InstanceOptions{}, "10.244.1.0/24")
	second := c.joinInstance(moto.InstanceOptions{Zone: "us-east-1b"}, "10.244.2.0/24")
	want := routeTargets{"10.244.1.0/24": first.ID, "10.244.2.0/24": second.ID}
	args := routeArgs("--cluster-cidr=10.244.0.0/16", "--allocate-node-cidrs=true")

	stock := w.startStockOn(c.motoCloud, args...)
	w.awaitRouted(first, second)
	c.awaitRoutes(table, want)
	stock.Close()
	stockCalls := slices.Compact(c.changes())

	c.Proxy.ResetCalls()
	w.start(args...)
	w.awaitNode(first.PrivateDNSName, initializedBy("aws"))
	w.awaitNode(second.PrivateDNSName, initializedBy("aws"))
	c.expectNoChange("in the takeover")

	for destination := range want {
		c.removeRoute(table, destination)
	}
	c.awaitRoutes(table, want)
	if diff := cmp.Diff(stockCalls, c.changes()); diff != "" {
		t.Errorf("the calls that make routes (-stock +multiccm):\n%s", diff)
	}
}
