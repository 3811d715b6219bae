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

// Most of the cost of watching Nodes is decoding the lists of images that trim
// then drops. So a Node in protobuf loses them first, while they are still bytes.
// These are field numbers of the API's schema, which can never change.
const (
	envelopeType, envelopeObject protowire.Number = 1, 2
	nodeMetadata, nodeStatus     protowire.Number = 1, 3
	metadataManagedFields        protowire.Number = 17
	statusImages                 protowire.Number = 8

	envelopeMagic = "k8s\x00"
	nodeType      = "\x0a\x02v1\x12\x04Node"
)

func newLeanClient(kube *rest.Config) (*rest.RESTClient, error) {
	kube = rest.CopyConfig(kube)
	kube.APIPath, kube.GroupVersion = "/api", &v1.SchemeGroupVersion
	kube.NegotiatedSerializer = leanSerializer{rest.CodecFactoryForGeneratedClient(scheme.Scheme, scheme.Codecs).WithoutConversion()}
	return rest.RESTClientFor(kube)
}

type leanSerializer struct{ runtime.NegotiatedSerializer }

func (s leanSerializer) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return leanDecoder{s.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

type leanDecoder struct{ runtime.Decoder }

func (d leanDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return d.Decoder.Decode(lean(data), defaults, into)
}

// lean returns an encoded Node without its bulk, and anything else as it is.
func lean(data []byte) []byte {
	envelope, isProtobuf := bytes.CutPrefix(data, []byte(envelopeMagic))
	if !isProtobuf || !bytes.HasPrefix(envelope, protowire.AppendString(protowire.AppendTag(nil, envelopeType, protowire.BytesType), nodeType)) {
		return data
	}
	drop := func(unwanted protowire.Number, message []byte) []byte {
		return rewrite(message, func(field protowire.Number, value []byte) ([]byte, bool) { return value, field != unwanted })
	}
	node := func(field protowire.Number, value []byte) ([]byte, bool) {
		switch field {
		case nodeMetadata:
			value = drop(metadataManagedFields, value)
		case nodeStatus:
			value = drop(statusImages, value)
		}
		return value, true
	}
	return slices.Concat([]byte(envelopeMagic), rewrite(envelope, func(field protowire.Number, value []byte) ([]byte, bool) {
		if field == envelopeObject {
			value = rewrite(value, node)
		}
		return value, true
	}))
}

// rewrite passes a message's length-delimited fields through edit. A malformed
// message comes back as it is, for the real decoder to refuse.
func rewrite(message []byte, edit func(field protowire.Number, value []byte) (edited []byte, keep bool)) []byte {
	result := make([]byte, 0, min(len(message), 1024))
	for rest := message; len(rest) > 0; {
		field, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			return message
		}
		if kind != protowire.BytesType {
			result = append(result, rest[:length]...)
		} else {
			_, _, tag := protowire.ConsumeTag(rest)
			value, _ := protowire.ConsumeBytes(rest[tag:])
			if value, keep := edit(field, value); keep {
				result = protowire.AppendBytes(append(result, rest[:tag]...), value)
			}
		}
		rest = rest[length:]
	}
	return result
}
