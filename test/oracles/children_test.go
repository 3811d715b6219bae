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

func TestAzuresCCMAsAChild(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	arm := armdouble.NewForTest(t)
	arm.Hasten(8)
	config := arm.Config(`"vmType":"standard","loadBalancerSku":"standard","loadBalancerBackendPoolConfigurationType":"nodeIP","disableAPICallCache":true`)
	replica := s.startWithChild("azure", config, []string{azureCCM, "--cloud-provider=azure"}, arm.Env())
	first, second := arm.AddVM(armdouble.VM{Zone: "1"}), arm.AddVM(armdouble.VM{Zone: "2"})
	s.join(first.NodeSpec())
	read := func() (text string) {
		for _, kind := range []string{"loadBalancers", "publicIPAddresses", "networkSecurityGroups"} {
			text += fmt.Sprint(arm.Resources("Microsoft.Network/" + kind))
		}
		return text
	}
	s.serveChangeDelete(replica, "azure", read, first.IP+`"`, second.IP+`"`, func() { s.join(second.NodeSpec()) })
}

func TestGCEsCCMAsAChild(t *testing.T) {
	t.Parallel()
	for shard, schemes := range map[string]string{"gce": "", "vendor": "schemes: [gce]"} {
		t.Run(shard, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			gce := gcedouble.NewForTest(t)
			if schemes != "" { // A shard of no built-in type passes on none of the environment.
				schemes += fmt.Sprintf("\nenv: {GCE_METADATA_HOST: %q}", gce.Proxy.Addr())
			}
			replica := s.startWithChild(shard, gce.Config("node-tags = "+gcedouble.NodeTag), []string{gceCCM, "--cloud-provider=gce"}, gce.Env(), schemes)
			first, second := gce.AddInstance(gcedouble.Instance{}), gce.AddInstance(gcedouble.Instance{})
			if node := s.join(cluster.NodeSpec{Name: first.Name}); node.Spec.ProviderID != first.ProviderID() {
				t.Errorf("the providerID is %s", node.Spec.ProviderID)
			}
			read := func() (text string) {
				for _, collection := range []string{"forwardingRules", "targetPools", "firewalls", "addresses", "httpHealthChecks"} {
					text += fmt.Sprint(gce.Resources(collection))
				}
				return text
			}
			s.serveChangeDelete(replica, shard, read, first.Name+`"`, second.Name+`"`, func() { s.join(second.NodeSpec()) })
			gce.DeleteInstance(second)
			s.retire(second.Name)
		})
	}
}
