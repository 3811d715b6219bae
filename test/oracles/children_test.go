package oracles

import (
	"context"
	"fmt"
	"testing"

	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
)

// retire expects that a Node is deleted now that its machine is gone.
func (s *site) retire(name string) {
	s.t.Helper()
	if err := s.SetReady(s.t.Context(), name, false); err != nil {
		s.t.Fatal(err)
	}
	s.awaitGone("Node "+name, func(ctx context.Context) error {
		_, err := s.Node(ctx, name)
		return err
	})
}

// forEachKindOfShard runs a vendor's CCM as a whole shard, under a name that is no built-in type's.
func forEachKindOfShard(t *testing.T, vendor string, test func(s *site, shard, schemes string)) {
	t.Helper()
	for shard, schemes := range map[string]string{"vendor": "schemes: [" + vendor + "]"} {
		t.Run(shard, func(t *testing.T) {
			t.Parallel()
			test(newSite(t), shard, schemes)
		})
	}
}

func TestAzuresCCMAsAChild(t *testing.T) {
	t.Parallel()
	forEachKindOfShard(t, "azure", func(s *site, shard, schemes string) {
		arm := armdouble.NewForTest(s.t)
		config := arm.Config(`"vmType":"standard","loadBalancerSku":"standard","loadBalancerBackendPoolConfigurationType":"nodeIP","disableAPICallCache":true`)
		replica := s.startWithChild(shard, config, []string{azureCCM, "--cloud-provider=azure"}, arm.Env(), schemes)
		first, second := arm.AddVM(armdouble.VM{Zone: "1"}), arm.AddVM(armdouble.VM{Zone: "2"})
		if node := s.join(cluster.NodeSpec{Name: first.NodeName(), SystemUUID: first.UUID}); node.Spec.ProviderID != first.ProviderID() {
			s.t.Errorf("the providerID is %s", node.Spec.ProviderID)
		}
		read := func() (text string) {
			for _, kind := range []string{"loadBalancers", "publicIPAddresses", "networkSecurityGroups"} {
				text += fmt.Sprint(arm.Resources("Microsoft.Network/" + kind))
			}
			return text
		}
		s.serveChangeDelete(replica, shard, read, first.IP+`"`, second.IP+`"`, func() {
			s.join(cluster.NodeSpec{Name: second.NodeName(), ProviderID: second.ProviderID()})
		})
		arm.Remove(second.ID)
		s.retire(second.NodeName())
	})
}

func TestGCEsCCMAsAChild(t *testing.T) {
	t.Parallel()
	forEachKindOfShard(t, "gce", func(s *site, shard, schemes string) {
		gce := gcedouble.NewForTest(s.t)
		replica := s.startWithChild(shard, gce.Config("node-tags = "+gcedouble.NodeTag), []string{gceCCM, "--cloud-provider=gce"}, gce.Env(), schemes)
		first, second := gce.AddInstance(gcedouble.Instance{}), gce.AddInstance(gcedouble.Instance{})
		if node := s.join(cluster.NodeSpec{Name: first.Name}); node.Spec.ProviderID != first.ProviderID() {
			s.t.Errorf("the providerID is %s", node.Spec.ProviderID)
		}
		read := func() (text string) {
			for _, collection := range []string{"forwardingRules", "targetPools", "firewalls", "addresses", "httpHealthChecks"} {
				text += fmt.Sprint(gce.Resources(collection))
			}
			return text
		}
		s.serveChangeDelete(replica, shard, read, first.Name+`"`, second.Name+`"`, func() {
			s.join(cluster.NodeSpec{Name: second.Name, ProviderID: second.ProviderID()})
		})
		gce.DeleteInstance(second)
		s.retire(second.Name)
	})
}
