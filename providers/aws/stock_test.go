package aws

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
)

func TestMachinesMatchTheNodesOfTheStockCCM(t *testing.T) {
	families := []string{"NodeIPFamilies = ipv4", "NodeIPFamilies = ipv6"}
	f := newFixture(t, families...)
	byID := f.Launch(ec2double.Instance{}).NodeWithoutID()
	byID.Name = f.Live()[0] + ".ec2.internal"
	nodes := []*v1.Node{byID, f.Launch(busyInstance()).Node(), f.Launch(withTopology("p5.48xlarge")).Node(), f.Launch(ec2double.Instance{}).NodeWithoutID()}

	api := cluster.StartForTest(t, cluster.Options{NoAudit: true})
	ccm.StartForTest(t, api, ccm.Options{StockAWS: true, Env: f.Env(), Args: []string{
		"--cloud-config=" + writeFile(t, f.Config(families...)), "--configure-cloud-routes=false",
	}})
	for _, node := range nodes {
		_, err := api.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		must(t, err)
	}

	for _, node := range nodes {
		var stock *v1.Node
		cluster.Eventually(t, "the stock CCM initialises "+node.Name, func(ctx context.Context) (err error) {
			stock, err = api.Node(ctx, node.Name)
			if err == nil && len(stock.Status.Addresses) == 0 {
				err = errors.New("it has no address")
			}
			return err
		})
		maps.DeleteFunc(stock.Labels, func(key, _ string) bool {
			return !strings.HasPrefix(key, "topology.") && key != v1.LabelInstanceTypeStable
		})

		q := query(node)
		q.Initialize = true
		machine := f.expectOne(q, providers.Running).Machine
		labels := map[string]string{v1.LabelInstanceTypeStable: machine.InstanceType, v1.LabelTopologyZone: machine.Zone, v1.LabelTopologyRegion: machine.Region}
		maps.Copy(labels, machine.Labels)
		expectEqual(t, node.Name+": providerID", stock.Spec.ProviderID, machine.ProviderID)
		expectEqual(t, node.Name+": addresses", stock.Status.Addresses, machine.Addresses)
		expectEqual(t, node.Name+": labels", stock.Labels, labels)
	}
}
