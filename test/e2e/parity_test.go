package e2e

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// outcome is all that a CCM may change on a Node, owner records aside.
type outcome struct {
	Labels, Annotations map[string]string
	Spec                v1.NodeSpec
	Addresses           []v1.NodeAddress
}

func outcomeOf(node *v1.Node) outcome {
	node = node.DeepCopy()
	delete(node.Labels, shardLabel)
	delete(node.Annotations, scopeAnnotation)
	delete(node.Annotations, handleAnnotation)
	return outcome{Labels: node.Labels, Annotations: node.Annotations, Spec: node.Spec, Addresses: node.Status.Addresses}
}

// parityNodes launches instances of many kinds, whose kubelets register in many ways.
// The last one is stopped.
func parityNodes(aws *motoCloud) (specs []cluster.NodeSpec) {
	plain := moto.InstanceOptions{}
	for _, kind := range []struct {
		instance moto.InstanceOptions
		kubelet  func(spec *cluster.NodeSpec, id, ip string)
	}{
		{instance: moto.InstanceOptions{Type: "c5.xlarge", Zone: "us-east-1b", PublicIP: true, IPv6: true}},
		{instance: moto.InstanceOptions{ExtraInterfaces: 2, SecondaryIPs: 2, IPv6: true}},
		{instance: moto.InstanceOptions{Untagged: true}},
		{plain, func(s *cluster.NodeSpec, id, _ string) { s.ProviderID = "aws:////" + id }},
		{plain, func(s *cluster.NodeSpec, id, _ string) { s.ProviderID = id }},
		{plain, func(s *cluster.NodeSpec, _, _ string) { s.ProviderID = "" }},
		{plain, func(s *cluster.NodeSpec, id, _ string) { s.Name, s.ProviderID = id+".ec2.internal", "" }},
		{plain, func(s *cluster.NodeSpec, _, _ string) {
			s.Labels = map[string]string{"topology.k8s.aws/zone-id": "preset", v1.LabelTopologyZone: "stale"}
			s.Addresses = []v1.NodeAddress{{Type: v1.NodeHostName, Address: "from-the-kubelet"}}
		}},
		{moto.InstanceOptions{ExtraInterfaces: 1, PublicIP: true}, func(s *cluster.NodeSpec, _, ip string) {
			s.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: ip}
		}},
	} {
		host := aws.create(kind.instance)
		spec := hostNode(host)
		if kind.kubelet != nil {
			kind.kubelet(&spec, host.ID, host.PrivateIP)
		}
		specs = append(specs, spec)
	}
	stopped := aws.launch()
	stopped.stop()
	return append(specs, stopped.NodeSpec)
}

// settle returns the Nodes once all meet the conditions, and the last has been tainted as stopped.
func (w *world) settle(specs []cluster.NodeSpec, conditions ...condition) map[string]outcome {
	w.t.Helper()
	outcomes := map[string]outcome{}
	for _, spec := range specs {
		outcomes[spec.Name] = outcomeOf(w.awaitNode(spec.Name, conditions...))
	}
	stopped := specs[len(specs)-1].Name
	w.setReady(false, stopped)
	outcomes[stopped] = outcomeOf(w.awaitNode(stopped, tainted(cloudapi.TaintNodeShutdown, true)))
	return outcomes
}

func TestNodesEqualThoseOfTheStockAWSCCM(t *testing.T) {
	t.Parallel()
	for name, global := range map[string][]string{
		"IPv4":           nil,
		"IPv6 then IPv4": {"NodeIPFamilies = ipv6", "NodeIPFamilies = ipv4"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			specs := parityNodes(w.addMoto("aws", global...))
			joinAll := func() {
				for _, spec := range specs {
					w.join(spec)
				}
			}

			joinAll()
			stock := w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: []string{
				"--cloud-config=" + w.configPath("aws"), "--leader-elect=false", "--configure-cloud-routes=false",
				"--concurrent-node-syncs=10", "--node-monitor-period=250ms",
			}})
			want := w.settle(specs, tainted(cloudapi.TaintExternalCloudProvider, false), hasAddresses)
			stock.Close()

			w.start()
			if diff := cmp.Diff(want, w.settle(specs, initializedBy("aws")), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("Nodes taken over from the stock CCM (-stock +multiccm):\n%s", diff)
			}

			w.must(w.Client.CoreV1().Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			joinAll()
			if diff := cmp.Diff(want, w.settle(specs, initializedBy("aws")), cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("new Nodes (-stock +multiccm):\n%s", diff)
			}
		})
	}
}
