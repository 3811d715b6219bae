package node

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// addresses reads "TYPE=ADDRESS ...", and gives nil for "".
func addresses(text string) (all []v1.NodeAddress) {
	for field := range strings.FieldsSeq(text) {
		kind, address, _ := strings.Cut(field, "=")
		all = append(all, v1.NodeAddress{Type: v1.NodeAddressType(kind), Address: address})
	}
	return all
}

func TestChangedAddresses(t *testing.T) {
	for name, c := range map[string]struct{ has, cloud, nodeIP, want, fault string }{
		"the cloud's order is kept":  {cloud: "InternalIP=10.0.0.2 InternalIP=10.0.0.1", want: "InternalIP=10.0.0.2 InternalIP=10.0.0.1"},
		"two of a type are no drift": {has: "InternalIP=10.0.0.2 InternalIP=10.0.0.1", cloud: "InternalIP=10.0.0.2 InternalIP=10.0.0.1"},
		"an empty answer":            {has: "InternalIP=10.0.0.1 Hostname=a"},
		"duplicates":                 {cloud: "InternalIP=10.0.0.1 InternalIP=10.0.0.1", want: "InternalIP=10.0.0.1"},
		"the kubelet's host name":    {has: "Hostname=a", cloud: "InternalIP=10.0.0.1", want: "InternalIP=10.0.0.1 Hostname=a"},
		"the cloud's host name wins": {has: "Hostname=a", cloud: "Hostname=b", want: "Hostname=b"},
		"node IP displaces its type": {
			cloud: "ExternalIP=192.0.2.1 InternalIP=10.0.0.1 InternalIP=10.0.0.2", nodeIP: "10.0.0.2", want: "InternalIP=10.0.0.2 ExternalIP=192.0.2.1",
		},
		"dual-stack node IP": {
			cloud: "InternalIP=10.0.0.1 InternalIP=fd00::1", nodeIP: "fd00::1,10.0.0.1", want: "InternalIP=fd00::1 InternalIP=10.0.0.1",
		},
		"node IP of no interface":  {cloud: "InternalIP=10.0.0.1", nodeIP: "10.0.0.9", fault: "10.0.0.9"},
		"node IP and no addresses": {nodeIP: "10.0.0.9", fault: "10.0.0.9"},
	} {
		t.Run(name, func(t *testing.T) {
			spec := cluster.NodeSpec{Addresses: addresses(c.has)}
			if c.nodeIP != "" {
				spec.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: c.nodeIP}
			}
			got, err := changedAddresses(spec.Node(), addresses(c.cloud))
			if (err != nil) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
				t.Fatalf("got error %v, want one about %q", err, c.fault)
			}
			if diff := cmp.Diff(addresses(c.want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func machine() providers.Machine {
	return providers.Machine{
		ProviderID: "sky://1", Scope: "east", Addresses: addresses("InternalIP=10.0.0.1"),
		InstanceType: "large", Zone: "east-a",
		Labels: map[string]string{
			"example.com/rack": "7", "taken": "cloud", "notkubernetes.io/x": "kept",
			"kubernetes.io/x": "no", "node.k8s.io/x": "no", sharding.ShardKey: "no",
		},
	}
}

func TestInitialisation(t *testing.T) {
	node := cluster.NodeSpec{Uninitialized: true}.Node()
	node.Labels = map[string]string{"taken": "kubelet", v1.LabelTopologyZone: "wrong", v1.LabelFailureDomainBetaRegion: "own"}
	other := v1.Taint{Key: "other", Effect: v1.TaintEffectNoExecute}
	node.Spec.Taints = append(node.Spec.Taints, other)
	before := node.DeepCopy()

	p := planSync(node, sharding.Shard{Name: "sky"}, machine())
	if !p.initializes || p.obstacle != nil || len(p.addresses) != 1 {
		t.Errorf("got %+v", p)
	}
	if diff := cmp.Diff(v1.NodeSpec{ProviderID: "sky://1", Taints: []v1.Taint{other}}, p.desired.Spec); diff != "" {
		t.Error(diff)
	}
	wantLabels := map[string]string{
		"multiccm.io/shard": "sky", "example.com/rack": "7", "taken": "kubelet", "notkubernetes.io/x": "kept",
		"node.kubernetes.io/instance-type": "large", "beta.kubernetes.io/instance-type": "large",
		"topology.kubernetes.io/zone": "east-a", "failure-domain.beta.kubernetes.io/zone": "east-a",
		"topology.kubernetes.io/region": "own", "failure-domain.beta.kubernetes.io/region": "own",
	}
	if diff := cmp.Diff(wantLabels, p.desired.Labels); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(before, node); diff != "" {
		t.Errorf("the cached Node was changed: %s", diff)
	}
}

func TestAnObstacleKeepsTheTaintButTheNodeIsOwned(t *testing.T) {
	for cause, spoil := range map[string]func(*v1.Node, *providers.Machine){
		"no guest tools": func(_ *v1.Node, m *providers.Machine) { m.Incomplete = errors.New("no guest tools") },
		`"Room 1"`:       func(_ *v1.Node, m *providers.Machine) { m.Zone = "Room 1" },
		"--node-ip": func(n *v1.Node, _ *providers.Machine) {
			n.Annotations = map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: "10.0.0.9"}
		},
	} {
		node, m := cluster.NodeSpec{Uninitialized: true}.Node(), machine()
		spoil(node, &m)
		p := planSync(node, sharding.Shard{Name: "sky"}, m)
		if p.obstacle == nil || !strings.Contains(p.obstacle.Error(), cause) {
			t.Errorf("got obstacle %v, want one about %s", p.obstacle, cause)
		}
		if p.initializes || p.addresses != nil || !nodeinfo.Uninitialized(p.desired) || sharding.OwnerOf(p.desired).Shard != "sky" {
			t.Errorf("%s: got %+v", cause, p)
		}
	}
}

func TestAnInitialisedNodeKeepsItsIDAndGetsNoNewLabels(t *testing.T) {
	node := cluster.NodeSpec{ProviderID: "SKY://1"}.Node()
	node.Labels = map[string]string{v1.LabelFailureDomainBetaZone: "beta", v1.LabelTopologyZone: "stable"}
	p := planSync(node, sharding.Shard{Name: "sky"}, machine())
	want := map[string]string{sharding.ShardKey: "sky", v1.LabelFailureDomainBetaZone: "beta", v1.LabelTopologyZone: "beta"}
	if diff := cmp.Diff(want, p.desired.Labels); diff != "" || p.initializes || p.desired.Spec.ProviderID != "SKY://1" {
		t.Errorf("got %+v: %s", p, diff)
	}
}
