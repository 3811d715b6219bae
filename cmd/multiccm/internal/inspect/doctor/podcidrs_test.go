package doctor_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func podCIDRBy(manager, podCIDR string) func(*v1.Node) {
	return func(node *v1.Node) {
		node.Spec.PodCIDRs = []string{podCIDR}
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:podCIDR":{}}}`)}}
	}
}

func TestPodCIDRs(t *testing.T) {
	pooled := []snapshot.Shard{{Name: "acme", PodCIDRs: []string{"10.244.0.0/17"}}}
	owned, young := snapshot.OwnedBy("acme"), snapshot.Aged(time.Minute)
	kcm := doctor.Input{Allocators: []string{"pod/kube-system/kcm"}}
	inPool := snapshot.Service("web", "", func(s *v1.Service) { s.Spec = v1.ServiceSpec{ClusterIPs: []string{"10.244.0.1"}} })
	run(t, map[string]scenario{
		"an allocator, and no pool": {input: kcm, nodes: []*v1.Node{machine("a", owned)}},
		"an allocator and a pool":   {shards: pooled, input: kcm, want: []string{"error OtherAllocator pod/kube-system/kcm"}},
		"one that shows no pod": {
			shards: pooled, want: []string{"error OtherAllocator node/new"}, cause: "k3s has set",
			nodes: []*v1.Node{
				machine("before-the-switch", owned, podCIDRBy("k3s", "10.244.0.0/24")),
				machine("new", owned, young, podCIDRBy("k3s", "10.244.1.0/24")),
				machine("ours", owned, young, podCIDRBy("multiccm", "10.244.2.0/24")),
			},
		},
		"pools of two installations": {
			shards: append([]snapshot.Shard{{Name: "zeta", PodCIDRs: []string{"10.244.0.0/16"}}}, pooled...),
			want:   []string{"error PodCIDROverlap shard/acme shard/zeta"},
		},
		"the Services' range": {shards: pooled, input: doctor.Input{Services: []*v1.Service{inPool}}, want: []string{"error PodCIDROverlap shard/acme"}, cause: "shop/web"},
		"Nodes that overlap": {
			shards: pooled, want: []string{"error PodCIDROverlap node/b node/a"},
			nodes: []*v1.Node{
				machine("a", owned, podCIDRBy("x", "10.244.1.0/24")), machine("b", owned, podCIDRBy("x", "10.244.0.0/23")), machine("c", owned, podCIDRBy("x", "10.244.2.0/24")),
			},
		},
		"a shard without a pool": {
			shards: append([]snapshot.Shard{{Name: "zeta", PodCIDRs: []string{"10.244.0.0/16"}}}, snapshot.Shard{Name: "acme"}),
			nodes:  []*v1.Node{machine("a", owned)}, want: []string{"warning NoPodCIDR node/a"},
		},
	})
}
