package nodestore

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// newNodeClient returns a client whose watch skips the fields that trim would drop.
// Most of a Node is its images and managed fields. Decoding them at every event, only
// to throw them away, would be the largest part of what the process allocates.
func newNodeClient(kube *rest.Config) (*rest.RESTClient, error) {
	kube = withBatchedReads(kube, eventsBatch)
	kube.APIPath = "/api"
	kube.GroupVersion = &v1.SchemeGroupVersion
	kube.NegotiatedSerializer = nodeCodecs{scheme.Codecs.WithoutConversion()}
	return rest.RESTClientFor(kube)
}

// nodeCodecs are client-go's, with eventDecoder for a watch in protobuf.
type nodeCodecs struct{ runtime.NegotiatedSerializer }

func (c nodeCodecs) SupportedMediaTypes() []runtime.SerializerInfo {
	infos := slices.Clone(c.NegotiatedSerializer.SupportedMediaTypes())
	for i, info := range infos {
		if info.MediaType == runtime.ContentTypeProtobuf {
			stream := *info.StreamSerializer
			stream.Serializer = eventDecoder{stream.Serializer}
			infos[i].StreamSerializer = &stream
		}
	}
	return infos
}

// eventDecoder cuts the unused fields out of a watch event before it is decoded.
type eventDecoder struct{ runtime.Serializer }

func (d eventDecoder) Decode(event []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if !bytes.HasPrefix(event, []byte(errorEvent)) {
		event = unusedFields.cutFrom(event)
	}
	return d.Serializer.Decode(event, defaults, into)
}

// errorEvent begins an event of type ERROR, which holds a Status and no Node.
const errorEvent = "\n\x05ERROR"

// cut says which fields to remove from a protobuf message, and from the messages in it.
type cut struct {
	// prefix precedes the message's fields.
	prefix string
	fields []protowire.Number
	inside map[protowire.Number]*cut
}

// unusedFields has the numbers of the API's generated.proto files, which never change.
var unusedFields = &cut{inside: map[protowire.Number]*cut{ // WatchEvent
	2: {inside: map[protowire.Number]*cut{ // object
		1: {prefix: "k8s\x00", inside: map[protowire.Number]*cut{ // raw, a runtime.Unknown
			2: {inside: map[protowire.Number]*cut{ // raw, a Node
				1: {fields: []protowire.Number{17}},             // metadata: managedFields
				3: {fields: []protowire.Number{1, 2, 8, 9, 10}}, // status: capacity, allocatable, images, volumesInUse, volumesAttached
			}},
		}},
	}},
}}

// cutFrom works in place, and returns what is left of message. It keeps whatever it
// cannot parse, for the decoder to report.
func (c *cut) cutFrom(message []byte) []byte {
	unread, hasPrefix := bytes.CutPrefix(message, []byte(c.prefix))
	if !hasPrefix {
		return message
	}
	kept := message[:len(c.prefix)]
	for len(unread) > 0 {
		number, kind, length := protowire.ConsumeField(unread)
		if length < 0 {
			break
		}
		field := unread[:length]
		unread = unread[length:]
		switch inner := c.inside[number]; {
		case slices.Contains(c.fields, number):
		case inner == nil || kind != protowire.BytesType:
			kept = append(kept, field...)
		default:
			_, _, tagLength := protowire.ConsumeTag(field)
			value, _ := protowire.ConsumeBytes(field[tagLength:])
			kept = protowire.AppendBytes(append(kept, field[:tagLength]...), inner.cutFrom(value))
		}
	}
	return append(kept, unread...)
}
