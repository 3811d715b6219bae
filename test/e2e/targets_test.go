package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbv2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

func (w *world) mergeIntoNode(name, patch string) {
	w.t.Helper()
	_, err := w.Client.CoreV1().Nodes().Patch(w.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	w.must(err)
}

func (w *world) setExclusion(node, value string) {
	w.t.Helper()
	w.mergeIntoNode(node, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1.LabelNodeExcludeBalancers, value))
}

func TestTargetsAreExactlyTheShardsOwnNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account, vsphere := w.addBalancing("aws"), w.addVCenter("vsphere")
	// The stock CCM would register both: their instances are the cluster's.
	strays := account.launchNodes(2)
	strays[0].Labels = map[string]string{"multiccm.io/ignore": "true"}
	strays[1].ProviderID = "eks-hybrid:///us-east-1/demo/" + strays[1].Name
	foreign := []string{
		w.join(strays[0]), w.join(strays[1]),
		w.join(cluster.NodeSpec{Name: "metal"}),
		w.join(cluster.NodeSpec{Name: "metal-with-id", ProviderID: "metal3://default/rack-1/worker-1"}),
		w.join(cluster.NodeSpec{Name: "other-account", ProviderID: "aws:///us-east-1a/i-0aaaaaaaaaaaaaaa2"}),
	}
	replica := w.start("--default-load-balancer=aws")
	w.addNode(vsphere)
	own := account.addNodes(4)
	plain, notReady, cordoned, excluded := own[0], own[1], own[2], own[3]
	w.setReady(false, notReady)
	w.mergeIntoNode(cordoned, `{"spec":{"unschedulable":true}}`)
	w.setExclusion(excluded, "")

	services := w.serve(bothKinds()...)
	account.awaitTargets(services, plain, notReady, cordoned)

	w.setExclusion(excluded, "false")
	w.setExclusion(plain, "true")
	account.awaitTargets(services, notReady, cordoned, excluded)

	w.must(w.Client.CoreV1().Nodes().Delete(t.Context(), cordoned, metav1.DeleteOptions{}))
	account.awaitTargets(services, notReady, excluded, account.addNodes(1)[0])

	w.expectUntouched(replica, foreign...)
	for _, call := range account.Writes() {
		if containsAny(string(call.Body), []string{strays[0].Name, strays[1].Name, "i-0aaaaaaaaaaaaaaa2"}) {
			t.Errorf("a call names a foreign Node's instance: %v", call.Form)
		}
		if strings.HasPrefix(call.Operation, "Deregister") && strings.Contains(string(call.Body), notReady) {
			t.Errorf("the Node that is not Ready was deregistered: %v", call.Form)
		}
	}
}

func TestABurstOfNodesCostsEachLoadBalancerAHandfulOfUpdates(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	w.start()
	nodes := account.addNodes(1)
	services := w.serve(bothKinds()...)
	account.awaitTargets(services, nodes...)
	burst := account.launchNodes(500)
	account.Proxy.ResetCalls()

	for _, spec := range burst {
		nodes = append(nodes, w.join(spec))
	}
	// Counting at the proxy spares moto a listing of every target at each poll.
	registrations := []string{"RegisterInstancesWithLoadBalancer", "RegisterTargets"}
	for _, operation := range registrations {
		w.awaitCount("instances in "+operation, len(burst), func() (count int) {
			for _, call := range account.Proxy.Calls(operation) {
				count += strings.Count(string(call.Body), "=i-")
			}
			return count
		})
	}
	account.awaitTargets(services, nodes...)

	// One update of 500 may take five calls, and a busy machine splits the burst.
	const handful = 15
	for _, operation := range registrations {
		if count := account.Proxy.Count(operation); count > handful {
			t.Errorf("%d Nodes cost %d calls of %s, want at most %d", len(burst), count, operation, handful)
		}
	}
	for _, call := range account.Writes() {
		if !slices.Contains(registrations, call.Operation) {
			t.Errorf("an unwanted call: %v", call.Form)
		}
	}
	t.Log("calls:", account.Proxy.Counts())
}

func TestAResyncWritesNothingButRepairsDrift(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	replica := w.start("--service-resync-period=1s")
	nodes := account.addNodes(2)
	// These are settings that the stock CCM writes again at every sync.
	services := w.serve(
		newService("classic", 30010, settings{"connection-idle-timeout": "120"}),
		newService("network", 30020, settings{"type": "nlb"}, withLocalTraffic))
	account.awaitTargets(services, nodes...)
	want := account.snapshot()

	account.Proxy.ResetCalls()
	serviceWrites := cluster.AuditQuery{User: replica.User, Resource: "services"}
	before := len(w.AuditForTest(t, serviceWrites))
	// Each sync reads the attributes once, so the third read follows a whole sync.
	for _, service := range services {
		w.awaitCount("resyncs of Service "+service.Name, 3, func() int { return account.callsAbout(service, "DescribeLoadBalancerAttributes") })
	}
	account.expectNoWrites("in a resync")
	for _, write := range w.AuditForTest(t, serviceWrites)[before:] {
		t.Errorf("a resync wrote: %v", write)
	}

	account.tamperWithClassic(services[0], nodes[0])
	account.tamperWithNetwork(services[1], nodes[0])
	w.eventually("the drift is repaired", func(context.Context) error { return account.changesSince(want) })
}

func (c *balancerCloud) tamperWithClassic(service *v1.Service, instance string) {
	c.w.t.Helper()
	ctx, name := c.w.t.Context(), aws.String(balancerName(service))
	_, err := c.Classic.DeregisterInstancesFromLoadBalancer(ctx, &elb.DeregisterInstancesFromLoadBalancerInput{
		LoadBalancerName: name, Instances: []elbtypes.Instance{{InstanceId: &instance}},
	})
	c.w.must(err)
	_, err = c.Classic.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{
		LoadBalancerName:       name,
		LoadBalancerAttributes: &elbtypes.LoadBalancerAttributes{ConnectionSettings: &elbtypes.ConnectionSettings{IdleTimeout: aws.Int32(7)}},
	})
	c.w.must(err)
	_, err = c.Classic.DeleteLoadBalancerListeners(ctx, &elb.DeleteLoadBalancerListenersInput{LoadBalancerName: name, LoadBalancerPorts: []int32{80}})
	c.w.must(err)
}

// tamperWithNetwork is for an account with one target group.
func (c *balancerCloud) tamperWithNetwork(service *v1.Service, instance string) {
	c.w.t.Helper()
	ctx, port := c.w.t.Context(), &service.Spec.Ports[0].NodePort
	groups, err := c.Network.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{})
	c.w.must(err)
	group := groups.TargetGroups[0].TargetGroupArn
	_, err = c.Network.DeregisterTargets(ctx, &elbv2.DeregisterTargetsInput{TargetGroupArn: group, Targets: []elbv2types.TargetDescription{{Id: &instance}}})
	c.w.must(err)
	_, err = c.Network.ModifyTargetGroup(ctx, &elbv2.ModifyTargetGroupInput{TargetGroupArn: group, HealthCheckPath: aws.String("/elsewhere")})
	c.w.must(err)
	_, err = c.EC2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &c.NodeGroup, IpPermissions: []ec2types.IpPermission{
		{IpProtocol: aws.String("tcp"), FromPort: port, ToPort: port, IpRanges: []ec2types.IpRange{{CidrIp: aws.String("0.0.0.0/0")}}},
	}})
	c.w.must(err)
}
