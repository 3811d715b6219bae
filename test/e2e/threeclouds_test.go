package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
	"github.com/multiccm/multiccm/test/harness/released"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const (
	nsxRoutes    = nsxdouble.Gateway + "/static-routes"
	nsxPools     = "/infra/lb-pools"
	nsxMonitors  = "/infra/lb-monitor-profiles"
	nsxServers   = "/infra/lb-virtual-servers"
	nsxAddresses = "/infra/ip-pools/" + nsxdouble.PublicPool + "/ip-allocations"
)

// ociCloud is a shard's tenancy.
type ociCloud struct{ *ocidouble.Server }

func (w *world) addOCI() ociCloud {
	w.t.Helper()
	c := ociCloud{ocidouble.NewForTest(w.t, 2)}
	w.configure("oci", c.Config())
	w.enable("oci")
	return c
}

func (c ociCloud) launch() machine {
	instance := c.Launch(ocidouble.Instance{})
	return machine{
		NodeSpec: instance.NodeSpec(), shard: "oci",
		stop:      func() { c.SetState(instance.ID, "STOPPED") },
		terminate: func() { c.SetState(instance.ID, "TERMINATED") },
	}
}

// addVSphereWithNSX enables the shard "vsphere".
func (w *world) addVSphereWithNSX() (*vSphereCloud, *nsxdouble.Server) {
	w.t.Helper()
	vsphere, nsx := w.addVCenter("vsphere"), nsxdouble.NewForTest(w.t)
	w.configure("vsphere", vcenter.Config(vsphere.Server)+nsx.Config())
	return vsphere, nsx
}

// awaitNSX waits for exactly these routes, as "NETWORK [HOP]", or pools, as "SERVICE [MEMBERS]".
func (w *world) awaitNSX(nsx *nsxdouble.Server, collection string, want ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s holds %q", collection, want), func(context.Context) error {
		var got []string
		for _, o := range nsx.List(collection) {
			got = append(got, fmt.Sprint(o.Text("network")+o.Tag("service"), " ", append(o.Addresses("next_hops"), o.Addresses("members")...)))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("it holds %q", got)
		}
		return nil
	})
}

// nsxSettings returns the fields and tags of every route and load balancer object, but
// for those that change when one is adopted.
func nsxSettings(nsx *nsxdouble.Server) map[string]string {
	settings := map[string]string{}
	for _, collection := range []string{nsxRoutes, nsxPools, nsxMonitors, nsxServers, nsxAddresses, "/infra/lb-services"} {
		for _, o := range nsx.List(collection) {
			for field := range o {
				if !slices.Contains([]string{"tags", "_revision", "_last_modified_time"}, field) {
					settings[o.Text("path")+" "+field] = o.Text(field)
				}
			}
			for _, tag := range o.Items("tags") {
				if !strings.HasPrefix(tag.Text("scope"), "multiccm.io/") {
					settings[o.Text("path")+" tag "+tag.Text("scope")] = tag.Text("tag")
				}
			}
		}
	}
	return settings
}

func (w *world) awaitVIP(name string) {
	w.t.Helper()
	w.eventually("Service "+name+" has an address from NSX", func(ctx context.Context) error {
		service, err := w.services().Get(ctx, name, metav1.GetOptions{})
		if err == nil && !strings.Contains(service.Status.LoadBalancer.String(), "IP:198.51.100.") {
			err = fmt.Errorf("it has the Events %q", w.serviceEvents(service))
		}
		return err
	})
}

func TestVSphereWithNSXAndAWSAndOCIEachServeExactlyTheirOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	routed, oci := w.addRoutedMoto(), w.addOCI()
	vsphere, nsx := w.addVSphereWithNSX()
	aws, table := &balancerCloud{Balancing: must(routed.ForLoadBalancers(t.Context())), w: w, shard: "aws"}, routed.newTable(true)
	replica := w.start("--cluster-cidr=10.244.0.0/16", "--default-load-balancer=vsphere")

	instance, vm, prefixed, bare, nameless := machine{NodeSpec: aws.launchNodes(1)[0], shard: "aws"}, vsphere.launch(), oci.launch(), oci.launch(), oci.launch()
	bare.ProviderID, nameless.ProviderID = strings.TrimPrefix(bare.ProviderID, "oci://"), ""
	machines := []machine{instance, vm, prefixed, bare, nameless}
	for i, m := range machines {
		m.PodCIDRs = []string{fmt.Sprintf("10.244.%d.0/24", i)}
		w.awaitNode(w.join(m.NodeSpec), initializedBy(m.shard))
	}
	hollow := w.join(cluster.NodeSpec{Name: "hollow", ProviderID: "kubemark://hollow", NotReady: true, PodCIDRs: []string{"10.244.9.0/24"}})
	w.awaitNode(vm.Name, networkCondition(v1.ConditionFalse, "RouteCreated"))
	w.awaitNSX(nsx, nsxRoutes, "10.244.1.0/24 [10.20.0.1]")
	routed.awaitRoutes(table, routeTargets{"10.244.0.0/24": instance.Name})

	onNSX := w.createServices(newService("classless", 30010, nil), newService("on-nsx", 30020, nil, withClass("multiccm.io/vsphere")))
	nobodys := w.createServices(newService("on-oci", 30030, nil, withClass("multiccm.io/oci")))
	onAWS := w.serve(newService("on-aws", 30040, nil, withClass("multiccm.io/aws")))
	aws.awaitTargets(onAWS, instance.Name)
	w.awaitVIP("classless")
	w.awaitVIP("on-nsx")
	w.awaitNSX(nsx, nsxPools, "default/classless [10.20.0.1]", "default/on-nsx [10.20.0.1]")
	w.awaitFindings(nil, "error UnservedService service/default/on-oci")

	prefixed.stop()
	bare.terminate()
	vm.terminate()
	w.setReady(false, prefixed.Name, bare.Name, vm.Name)
	w.awaitNode(prefixed.Name, tainted(cloudapi.TaintNodeShutdown, true))
	w.awaitDeleted(bare.Name)
	w.awaitDeleted(vm.Name)
	w.awaitNSX(nsx, nsxRoutes)
	w.awaitNSX(nsx, nsxPools, "default/classless []", "default/on-nsx []")
	w.deleteServices(onNSX...)
	w.awaitNSX(nsx, nsxPools)

	w.expectWritesByOwners(machines...)
	w.expectUntouched(replica, hollow)
	w.expectServicesUntouched(replica, nobodys...)
	for _, service := range onNSX {
		if calls := aws.callsAbout(service, "CreateLoadBalancer", "DeleteLoadBalancer"); calls > 0 {
			t.Errorf("AWS got %d writes for the Service %s", calls, service.Name)
		}
	}
	w.expectSecretsKept(replica, nsxdouble.Password, strings.Split(ocidouble.KeyPEM(), "\n")[1])
}

func TestNSXObjectsAreAdoptedRepairedAndSwept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere, nsx := w.addVSphereWithNSX()
	args := []string{"--cluster-cidr=10.244.0.0/16"}
	replica := w.start(args...)
	vm := vsphere.launch()
	vm.PodCIDRs = []string{"10.244.1.0/24"}
	w.awaitNode(w.join(vm.NodeSpec), networkCondition(v1.ConditionFalse, "RouteCreated"))
	services := w.createServices(newService("kept", 30010, nil), newService("gone", 30020, nil), newService("retyped", 30030, nil))
	for _, service := range services {
		w.awaitVIP(service.Name)
	}
	w.must(replica.Stop())

	t.Log("There is a route twice, two Services were never cleaned up, and other clusters have the same names.")
	w.patchService("kept", `{"metadata":{"annotations":null}}`)
	w.patchService("gone", `{"metadata":{"finalizers":null}}`)
	w.patchService("retyped", `{"metadata":{"finalizers":null,"annotations":null},"spec":{"type":"NodePort"}}`)
	w.deleteServices(services[1])
	clusterID := nsx.List(nsxRoutes)[0].Tag("multiccm.io/cluster-id")
	tags := `"tags":[{"scope":"multiccm.io/cluster-id","tag":"` + clusterID + `"},{"scope":"vsphere.k8s.io/node-name","tag":"predecessor"}]`
	nsx.Put(nsxRoutes+"/stale", `{"network":"10.244.1.0/24","next_hops":[{"ip_address":"10.20.9.9"}],`+tags+`}`)
	nsx.Put(nsxRoutes+"/operators", `{"network":"10.244.7.0/24","next_hops":[{"ip_address":"10.20.7.7"}]}`)
	const names = `{"scope":"owner","tag":"vsphere-cloud-controller-manager"},{"scope":"cluster","tag":"kubernetes"},{"scope":"service","tag":"default/gone"}`
	nsx.Put(nsxPools+"/unproven", `{"tags":[`+names+`]}`)
	nsx.Put(nsxPools+"/other-clusters", `{"tags":[`+names+`,{"scope":"multiccm.io/cluster-id","tag":"b"}]}`)
	nsx.Proxy.ResetCalls()
	w.forgetEvents()

	w.start(args...)
	w.awaitNSX(nsx, nsxPools, "default/gone []", "default/gone []", "default/kept [10.20.0.1]")
	w.awaitNSX(nsx, nsxdouble.Gateway+"/static-routes", "10.244.1.0/24 [10.20.0.1]", "10.244.7.0/24 [10.20.7.7]")
	w.awaitNSX(nsx, nsxAddresses, "default/kept []")
	w.awaitNSX(nsx, nsxMonitors, "default/kept []")
	w.awaitServiceEvents(services[:1], reasonEnsured)
	if writes := nsx.Writes(); len(writes) != 1+2*4 || slices.ContainsFunc(writes, func(write string) bool { return !strings.HasPrefix(write, "DELETE") }) {
		t.Errorf("got the writes %q, want only the deletions of a route and of four objects for each orphan", writes)
	}
}

func TestARollbackKeepsAnNSXLoadBalancerRestrictedAndHealthy(t *testing.T) {
	t.Parallel()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		old, current := versionsOf(t, release)
		w := newWorld(t)
		vsphere, nsx := w.addVSphereWithNSX()
		replica := w.startVersion(current, "upgraded")
		w.addNode(vsphere)
		service := newService("web", 30010, nil)
		service.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
		service.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyLocal
		service.Spec.SessionAffinity = v1.ServiceAffinityClientIP
		services := w.createServices(service)
		w.awaitVIP("web")
		w.must(replica.Stop())
		w.forgetEvents()

		replica = w.startVersion(old, "rolled-back")
		w.awaitServiceEvents(services, reasonEnsured)
		monitors, servers := nsx.List(nsxMonitors), nsx.List(nsxServers)
		if len(monitors) != 1 || monitors[0].Text("resource_type") != "LBTcpMonitorProfile" || monitors[0].Text("monitor_port") != "30010" {
			t.Errorf("got the monitors %s, want one of the node port by TCP", monitors)
		}
		if len(servers) != 1 || servers[0].Child("access_list_control").Text("enabled") != "true" || servers[0].Text("_revision") != "0" {
			t.Errorf("got the virtual servers %s, want the restricted one, unchanged", servers)
		}
		w.deleteServices(services...)
		w.must(replica.Stop())
		if left := nsxSettings(nsx); len(left) > 0 {
			t.Errorf("the release has left %q", left)
		}

		t.Log("What the release does not know goes after the next upgrade.")
		w.startVersion(current, "upgraded-again")
		w.awaitNSX(nsx, "/infra/domains/default/groups")
		w.awaitNSX(nsx, "/infra/lb-persistence-profiles")
	})
}

func TestNothingIsTurnedOffSilently(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	oci := w.addOCI()
	vsphere, nsx := w.addVSphereWithNSX()
	w.configure("oci", strings.Replace(oci.Config(), "compartment: ocid1", "compartment: ", 1))
	w.configure("vsphere", vcenter.Config(vsphere.Server)+strings.Replace(nsx.Config(), "SMALL", "TINY", 1))
	replica := w.start()
	w.addNode(vsphere)

	for _, tc := range []struct {
		shard, reason, key, metric string
		value                      float64
	}{
		{"oci", "ConfigInvalid", "compartment: must be an OCID", "multiccm_shard_config_valid", 0},
		{"vsphere", "FeatureDisabled", "loadBalancer.size: must be one of", "multiccm_shard_feature_disabled", 1},
	} {
		w.awaitLog(replica, tc.shard, tc.key)
		w.awaitEvent("Lease", "multiccm-"+tc.shard, tc.reason, tc.key)
		w.awaitMetric(replica, tc.metric, tc.shard, tc.value)
	}
	findings := []string{"error FeatureDisabled shard/vsphere: loadBalancer.size", "error ConfigInvalid shard/oci: compartment"}
	w.awaitFindings(nil, findings...)
	w.awaitFindings(w.options().Args, findings...)

	t.Log("Mended files bring both back. An NSX that turns the shard away is reported, and costs it no Lease.")
	nsx.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Reply(403, "application/json", `{"error_code":403}`)})
	w.configure("oci", oci.Config())
	w.configure("vsphere", vcenter.Config(vsphere.Server)+nsx.Config())
	w.awaitFindings(nil, "error CredentialsRejected shard/vsphere: Endpoint nsx/")
	w.addNode(oci)
	w.addNode(vsphere)
	w.awaitMetric(replica, "multiccm_shard_terms_total", "vsphere", 1)
}

func TestTheChartRunsNSXAndOCIWithTheRightsThatTheyNeed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	oci, vsphere, nsx := ociCloud{ocidouble.NewForTest(t, 2)}, w.newVCenter("vsphere"), nsxdouble.NewForTest(t)
	r := w.newRelease("multiccm", "cloud")
	w.createSecret("default", "nsx", map[string]string{"username": nsxdouble.User, "password": nsxdouble.Password})
	indent := func(text string) string {
		return "      " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n      ") + "\n"
	}
	network := strings.Replace(nsx.Config(), "user: ccm, password: "+nsxdouble.Password, "secretName: nsx, secretNamespace: default", 1)
	w.must(r.apply("install", w.portValue()+"args: {default-load-balancer: vsphere}\nproviders:\n  oci:\n    config:\n"+indent(oci.Config())+
		"  vsphere:\n    config:\n"+indent(vcenter.Config(vsphere.Server)+network)))
	replica := r.start()
	w.addNode(oci)
	w.addNode(vsphere)
	w.createServices(newService("web", 30010, nil))
	w.awaitVIP("web")

	w.awaitFindings([]string{"--rights-of=" + r.user(), "--enabled-providers=vsphere",
		"--provider-config=vsphere=" + w.writeFile("vsphere.conf", vcenter.Config(vsphere.Server)+network)})
	w.must(replica.Stop())
	for _, refused := range w.AuditForTest(t, cluster.AuditQuery{User: r.user(), Forbidden: true}) {
		t.Errorf("forbidden: %v", refused)
	}
}
