package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

// otherClusterTraces is what another cluster has besides the objects that a cloudReader lists.
type otherClusterTraces struct {
	id       string
	machines []object
}

// runOtherCluster lets a second cluster make routes and load balancers in the same
// clouds, and stops it. It was made from the same template: it has the same
// --cluster-name, KubernetesClusterID, shard names and Service names.
func runOtherCluster(t *testing.T, west *awsCloud, onPremises *vSphereCloud) otherClusterTraces {
	t.Helper()
	ctx := t.Context()
	c, err := cluster.Start(ctx, cluster.Options{NoAudit: true})
	must(t, err)
	defer func() { must(t, c.Close()) }()

	// A gateway takes one load balancer service. The routes share a gateway.
	const ownGateway = "/infra/tier-1s/other"
	onPremises.nsx.Put(ownGateway, `{}`)
	config := strings.Replace(onPremises.config(), "tier1GatewayPath: "+nsxdouble.Gateway, "tier1GatewayPath: "+ownGateway, 1)
	replica, err := ccm.Start(ctx, c, ccm.Options{Args: slices.Concat(
		enable(t, westBlue, west.config(t, west.URL)), enable(t, vsphere, config),
		[]string{"--cluster-cidr=10.244.0.0/15", "--default-load-balancer=" + vsphere},
	)})
	must(t, err)
	defer func() {
		replica.Close()
		if t.Failed() {
			t.Logf("The last output of the other cluster's replica:\n%s", replica.Tail(60))
		}
	}()

	instance, err := west.launch(ctx, "", west.newNodeGroup(t))
	must(t, err)
	vm, err := onPremises.launch("")
	must(t, err)
	// A VPC route has no tags, so only its range can tell two such clusters apart.
	instance.spec.PodCIDRs = []string{"10.245.0.0/24"}
	vm.spec.PodCIDRs = []string{"10.244.200.0/24"}
	var traces otherClusterTraces
	for _, h := range []*host{instance, vm} {
		addRoutedNode(t, c, h.spec)
		traces.machines = append(traces.machines, object{kind: foreignMachine, id: h.hop, handle: h.hop})
	}

	addServedServices(t, c,
		serviceSpec{name: "web", placement: placement{westBlue, classicBalancer, byAnnotation}},
		serviceSpec{name: "api", placement: placement{westBlue, networkBalancer, byClass}},
		serviceSpec{name: "dns", sources: sourceSets[1]},
		serviceSpec{name: "blog"},
	)
	must(t, replica.Stop())
	traces.id = clusterID(t, c)
	return traces
}

func clusterID(t *testing.T, c *cluster.Cluster) string {
	t.Helper()
	service, err := c.Client.CoreV1().Services(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
	must(t, err)
	return string(service.UID)
}

// newNodeGroup returns a second security group with the cluster's tag.
func (c *awsCloud) newNodeGroup(t *testing.T) string {
	t.Helper()
	id, err := c.NewSecurityGroup(t.Context(), "other-nodes")
	must(t, err)
	_, err = c.EC2.CreateTags(t.Context(), &ec2.CreateTagsInput{
		Resources: []string{id}, Tags: []ec2types.Tag{{Key: aws.String(c.ClusterTag()), Value: aws.String("owned")}},
	})
	must(t, err)
	return id
}

func addRoutedNode(t *testing.T, c *cluster.Cluster, spec cluster.NodeSpec) {
	t.Helper()
	_, err := c.RegisterNode(t.Context(), spec)
	must(t, err)
	cluster.Eventually(t, "the other cluster has routed Node "+spec.Name, func(ctx context.Context) error {
		node, err := c.Node(ctx, spec.Name)
		if err == nil && networkUnavailable(node.Status.Conditions) != v1.ConditionFalse {
			err = errors.New("it has not")
		}
		return err
	})
}

func addServedServices(t *testing.T, c *cluster.Cluster, specs ...serviceSpec) {
	t.Helper()
	client := c.Client.CoreV1().Services(metav1.NamespaceDefault)
	for i, spec := range specs {
		spec.firstNodePort = 31000 + int32(i)
		_, err := client.Create(t.Context(), spec.service(), metav1.CreateOptions{})
		must(t, err)
	}
	for _, spec := range specs {
		cluster.Eventually(t, "the other cluster serves "+spec.name, func(ctx context.Context) error {
			service, err := client.Get(ctx, spec.name, metav1.GetOptions{})
			if err == nil && len(addressesOf(service)) == 0 {
				err = fmt.Errorf("it has the status %v", service.Status)
			}
			return err
		})
	}
}
