package nodestore

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

var codec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func encode(t testing.TB, object runtime.Object, kind string) []byte {
	t.Helper()
	object.GetObjectKind().SetGroupVersionKind(v1.SchemeGroupVersion.WithKind(kind))
	data, err := runtime.Encode(codec, object)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func bulkyNode() *v1.Node {
	node := cluster.NodeSpec{Name: "a", ProviderID: "sky://1", Uninitialized: true, RealSize: true, PodCIDRs: []string{"10.0.0.0/24"}}.Node()
	node.ManagedFields, node.Generation, node.Spec.Unschedulable = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}, 7, true
	return node
}

func TestLeanDropsOnlyImagesAndManagedFields(t *testing.T) {
	node := bulkyNode()
	got := lean(encode(t, node, "Node"))
	node.ManagedFields, node.Status.Images = nil, nil
	if diff := cmp.Diff(encode(t, node, "Node"), got); diff != "" {
		t.Error(diff)
	}
	list := encode(t, &v1.NodeList{Items: []v1.Node{*bulkyNode()}}, "NodeList")
	for _, other := range [][]byte{list, []byte(`{"kind":"Node"}`), nil} {
		if !bytes.Equal(lean(other), other) {
			t.Errorf("%q was changed", other)
		}
	}
}

func FuzzLean(f *testing.F) {
	f.Add(encode(f, bulkyNode(), "Node"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got v1.Node
		leaner := lean(data)
		if runtime.DecodeInto(codec, data, &want) != nil {
			return
		}
		err := runtime.DecodeInto(codec, leaner, &got)
		trim(&want)
		trim(&got)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	})
}
