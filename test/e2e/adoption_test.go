package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// stockAnnotations are the 30 of the stock AWS CCM.
const stockAnnotations = `type internal subnets additional-resource-tags target-node-labels cross-zone-load-balancing-enabled
	access-log-enabled access-log-s3-bucket-name access-log-s3-bucket-prefix access-log-emit-interval
	connection-draining-enabled connection-draining-timeout connection-idle-timeout proxy-protocol
	ssl-cert ssl-ports ssl-negotiation-policy backend-protocol security-groups extra-security-groups
	healthcheck-protocol healthcheck-port healthcheck-path healthcheck-interval healthcheck-timeout
	healthcheck-healthy-threshold healthcheck-unhealthy-threshold eip-allocations private-ipv4-addresses target-group-attributes`

// belongings are what an operator made, for annotations to name.
type belongings struct{ certificate, group, extraGroup, addresses, subnet string }

func (c *balancerCloud) newBelongings() belongings {
	ctx := c.w.t.Context()
	return belongings{
		certificate: c.created(c.NewCertificate(ctx, "shop")),
		group:       c.created(c.NewSecurityGroup(ctx, "operator")),
		extraGroup:  c.created(c.NewSecurityGroup(ctx, "operator-extra")),
		addresses:   c.created(c.NewAddress(ctx)) + "," + c.created(c.NewAddress(ctx)),
		subnet:      c.PublicSubnets["us-east-1b"],
	}
}

func annotatedServices(b belongings) []*v1.Service {
	const policy = "ELBSecurityPolicy-TLS-1-2-2017-01"
	return append(bothKinds(),
		newService("classic-tuned", 30100, settings{
			"internal": "0.0.0.0/0", "additional-resource-tags": "team=shop,bare", "target-node-labels": "pool=front",
			"cross-zone-load-balancing-enabled": "true", "access-log-enabled": "true", "access-log-s3-bucket-name": "logs",
			"access-log-s3-bucket-prefix": "shop", "access-log-emit-interval": "5", "connection-draining-enabled": "true",
			"connection-draining-timeout": "45", "connection-idle-timeout": "120", "proxy-protocol": "*",
			"extra-security-groups": b.extraGroup, "healthcheck-protocol": "HTTP", "healthcheck-port": "10254",
			"healthcheck-path": "/ready", "healthcheck-interval": "20", "healthcheck-timeout": "7",
			"healthcheck-healthy-threshold": "3", "healthcheck-unhealthy-threshold": "4",
		}, withSecurePort, withSourceRanges("10.1.0.0/16", "198.51.100.0/24")),
		newService("classic-https", 30110, settings{
			"ssl-cert": b.certificate, "ssl-ports": "secure", "ssl-negotiation-policy": policy, "backend-protocol": "http",
			"subnets": "public-us-east-1a",
		}, withSecurePort, withLocalTraffic),
		newService("classic-ssl", 30120, settings{"ssl-cert": b.certificate, "backend-protocol": "ssl", "security-groups": b.group}),
		newService("network-tuned", 30200, settings{
			"type": "nlb", "internal": "true", "private-ipv4-addresses": "10.0.0.10,10.0.16.10",
			"additional-resource-tags": "team=shop,bare", "target-node-labels": "pool", "cross-zone-load-balancing-enabled": "true",
			"access-log-enabled": "true", "access-log-s3-bucket-name": "logs", "access-log-s3-bucket-prefix": "shop",
			"healthcheck-protocol": "http", "healthcheck-port": "10254", "healthcheck-path": "/ready", "healthcheck-interval": "10",
			"healthcheck-healthy-threshold": "4", "healthcheck-unhealthy-threshold": "4",
		}, withSourceRanges("10.1.0.0/16", "198.51.100.0/24")),
		newService("network-tls", 30210, settings{
			"type": "nlb", "ssl-cert": b.certificate, "ssl-ports": "443", "ssl-negotiation-policy": policy, "backend-protocol": "ssl",
			"eip-allocations": b.addresses,
		}, withSecurePort, withLocalTraffic),
		newService("network-udp", 30220, settings{"type": "nlb", "subnets": b.subnet}, withUDP),
		newService("network-attributes", 30230, settings{
			"type": "nlb", "target-group-attributes": "preserve_client_ip.enabled=false,proxy_protocol_v2.enabled=true",
		}),
	)
}

// managedServices are for a file that gives NLBs security groups, and all Services one probe.
func managedServices(b belongings) []*v1.Service {
	return []*v1.Service{
		newService("classic", 30010, nil),
		newService("network", 30020, settings{"type": "nlb", "additional-resource-tags": "team=shop"}, withSourceRanges("10.1.0.0/16")),
		newService("network-grouped", 30030, settings{"type": "nlb", "security-groups": b.group}, withLocalTraffic),
	}
}

func TestAdoptionCoversEveryStockAnnotation(t *testing.T) {
	var used []string
	for _, service := range annotatedServices(belongings{}) {
		for key := range service.Annotations {
			used = append(used, strings.TrimPrefix(key, annotationPrefix))
		}
	}
	slices.Sort(used)
	want := slices.Sorted(strings.FieldsSeq(stockAnnotations))
	if diff := cmp.Diff(want, slices.Compact(used)); diff != "" || len(want) != 30 {
		t.Errorf("of %d annotations (-stock +adopted):\n%s", len(want), diff)
	}
}

func TestLoadBalancersPassBetweenTheStockAWSCCMAndMulticcm(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		global   []string
		services func(belongings) []*v1.Service
	}{
		"every annotation": {nil, annotatedServices},
		"managed groups and a shared probe": {
			[]string{"NLBSecurityGroupMode = Managed", "ClusterServiceLoadBalancerHealthProbeMode = Shared"}, managedServices,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := &handover{balancerCloud: newWorld(t).addBalancing("aws", test.global...)}
			table := test.services(h.newBelongings())
			empty := h.snapshot()

			h.stockCreates(table)
			h.adoptWhileLookupsFail()
			h.adoptUnderTheStockPolicy()
			h.stockTakesBackAndDeletes()
			h.expectState("after the stock CCM deleted the Services", empty)

			h.EnforceStockPolicy("DescribeTargetGroupAttributes", "ModifyTargetGroupAttributes")
			h.w.start()
			again := h.w.serve(table...)
			h.w.eventually("multiccm has made from nothing what the stock CCM made", func(context.Context) error {
				return h.changesSince(h.want, again...)
			})
			h.w.deleteServices(again...)
			h.expectState("after multiccm deleted the Services", empty)
		})
	}
}

// handover holds the Services that the stock CCM served first, and what it made of them.
type handover struct {
	*balancerCloud
	nodes    []string
	services []*v1.Service
	want     moto.Snapshot
}

func (h *handover) startStock() *ccm.CCM {
	return h.w.startWith(ccm.Options{StockAWS: true, Env: h.w.env, Args: []string{
		"--cloud-config=" + h.w.configPath("aws"), "--leader-elect=false", "--configure-cloud-routes=false",
	}})
}

// begin forgets what the last CCM said and did.
func (h *handover) begin() {
	h.w.forgetEvents()
	h.Proxy.ResetCalls()
}

// expectUnchanged checks the account, and that the Services keep their addresses and finalizers.
func (h *handover) expectUnchanged(when string) {
	h.w.t.Helper()
	h.expectState(when, h.want, h.services...)
	for i, service := range h.w.awaitServed(h.services...) {
		if diff := cmp.Diff(h.services[i].Status.LoadBalancer, service.Status.LoadBalancer) + cmp.Diff([]string{stockFinalizer}, service.Finalizers); diff != "" {
			h.w.t.Errorf("%s, Service %s (-stock +now):\n%s", when, service.Name, diff)
		}
	}
}

func (h *handover) stockCreates(table []*v1.Service) {
	specs := h.launchNodes(3)
	specs[0].Labels, specs[1].Labels = map[string]string{"pool": "front"}, map[string]string{"pool": "back"}
	for _, spec := range specs {
		h.nodes = append(h.nodes, h.w.join(spec))
	}
	stock := h.startStock()
	for _, node := range h.nodes {
		h.w.awaitNode(node, tainted(cloudapi.TaintExternalCloudProvider, false))
	}
	h.services = h.w.serve(table...)
	stock.Close()
	h.awaitTargets(h.services[:2], h.nodes...)
	h.want = h.snapshot(h.services...)
}

// adoptWhileLookupsFail takes over when no Node can be shown to be the shard's, and then when all can.
func (h *handover) adoptWhileLookupsFail() {
	h.begin()
	outage := h.Proxy.Add(faultproxy.Rule{
		Operation: "DescribeInstances",
		Match:     func(call faultproxy.Call) bool { return containsAny(string(call.Body), h.nodes) },
		Fault:     moto.Failure(),
	})
	replica := h.w.start()
	// Either Event follows a pass over the targets that ran wholly in the outage.
	h.w.awaitServiceEvents(h.services, reasonEnsured, "UpdateLoadBalancerFailed")
	for _, node := range h.nodes {
		if shard := h.w.awaitNode(node).Labels[shardLabel]; shard != "" {
			h.w.t.Fatalf("Node %s has the owner %s, so its lookup did not fail", node, shard)
		}
	}

	outage.Remove()
	for _, node := range h.nodes {
		h.w.awaitNode(node, initializedBy("aws"))
	}
	h.w.forgetEvents()
	h.w.touch(h.services...)
	h.w.awaitServiceEvents(h.services, reasonEnsured)
	h.w.must(replica.Stop())
	h.expectNoWrites("in the takeover")
	h.expectUnchanged("after the takeover")
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// adoptUnderTheStockPolicy syncs twice in one term, with no right to read a load balancer's tags.
func (h *handover) adoptUnderTheStockPolicy() {
	h.begin()
	defer h.EnforceStockPolicy().Remove()
	// The policy lacks the actions for this annotation, whichever CCM runs.
	allowed := slices.DeleteFunc(slices.Clone(h.services), func(service *v1.Service) bool {
		return service.Annotations[annotationPrefix+"target-group-attributes"] != ""
	})
	replica := h.w.start()
	h.w.awaitServiceEvents(allowed, reasonEnsured)
	h.w.forgetEvents()
	h.w.touch(allowed...)
	h.w.awaitServiceEvents(allowed, reasonEnsured)
	h.w.must(replica.Stop())

	for _, call := range h.Writes() {
		if call.Operation != "AddTags" || call.Status == http.StatusForbidden {
			h.w.t.Errorf("under the stock policy, an unwanted call: %v", call.Form)
		}
	}
	for _, service := range h.services {
		if count := h.callsAbout(service, "AddTags"); count > 1 {
			h.w.t.Errorf("Service %s cost %d AddTags in one term, want at most 1", service.Name, count)
		}
	}
	h.expectUnchanged("after a term under the stock policy")
}

func (h *handover) stockTakesBackAndDeletes() {
	h.begin()
	stock := h.startStock()
	defer stock.Close()
	h.w.awaitServiceEvents(h.services, reasonEnsured)
	h.expectUnchanged("after the stock CCM took them back")
	h.w.deleteServices(h.services...)
}
