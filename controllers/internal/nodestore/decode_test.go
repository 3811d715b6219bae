package nodestore

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// watchCodecs returns the protobuf serializers of the Node client.
func watchCodecs() runtime.SerializerInfo {
	info, _ := runtime.SerializerInfoForMediaType(nodeCodecs{scheme.Codecs.WithoutConversion()}.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return info
}

func encodeEvent(t testing.TB, kind string, object runtime.Object) []byte {
	t.Helper()
	raw, err := runtime.Encode(scheme.Codecs.EncoderForVersion(watchCodecs().Serializer, v1.SchemeGroupVersion), object)
	if err != nil {
		t.Fatal(err)
	}
	event, err := (&metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: raw}}).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return event
}

func decodeEvent(decoder runtime.Decoder, encoded []byte) (runtime.Object, error) {
	var event metav1.WatchEvent
	if _, _, err := decoder.Decode(slices.Clone(encoded), nil, &event); err != nil {
		return nil, err
	}
	return runtime.Decode(watchCodecs().Serializer, event.Object.Raw)
}

func fullNode() *v1.Node {
	node := cluster.NodeSpec{
		Name: "a", ProviderID: "aws:///i-1", SystemUUID: "1", Uninitialized: true, RealSize: true, PodCIDRs: []string{"10.0.0.0/24"},
		Annotations: map[string]string{"a": "b"}, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}},
	}.Node()
	node.Finalizers = []string{"example.com/hold"}
	node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}
	node.Status.VolumesInUse = []v1.UniqueVolumeName{"data"}
	node.Status.VolumesAttached = []v1.AttachedVolume{{Name: "data"}}
	return node
}

func TestAWatchSkipsTheUnusedFieldsAndNoOthers(t *testing.T) {
	stream := watchCodecs().StreamSerializer.Serializer
	event := encodeEvent(t, "MODIFIED", fullNode())
	whole, err := decodeEvent(stream.(eventDecoder).Serializer, event)
	if err != nil {
		t.Fatal(err)
	}
	want := whole.(*v1.Node)
	want.ManagedFields = nil
	want.Status = v1.NodeStatus{Conditions: want.Status.Conditions, Addresses: want.Status.Addresses, NodeInfo: want.Status.NodeInfo}
	got, err := decodeEvent(stream, event)
	if diff := cmp.Diff(runtime.Object(want), got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestAWatchKeepsAnErrorWhole(t *testing.T) {
	const message = "\x0a\x01too old" // It begins like a field that a Node would lose.
	got, err := decodeEvent(watchCodecs().StreamSerializer.Serializer, encodeEvent(t, "ERROR", &metav1.Status{Message: message, Code: 410}))
	if status, ok := got.(*metav1.Status); !ok || status.Message != message || status.Code != 410 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnEventThatIsCutShortStaysAnError(t *testing.T) {
	stream := watchCodecs().StreamSerializer.Serializer
	event := encodeEvent(t, "ADDED", fullNode())
	for length := range event {
		if got, err := decodeEvent(stream, event[:length]); err == nil {
			t.Fatalf("the first %d bytes gave %v", length, got)
		}
	}
}
