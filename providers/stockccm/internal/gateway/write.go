package gateway

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// decode reads JSON or protobuf.
func decode[T runtime.Object](body []byte) (T, error) {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	object, isT := decoded.(T)
	if err == nil && !isT {
		err = fmt.Errorf("the body is a %T", decoded)
	}
	return object, err
}

// written returns what an update or a patch would make of an object.
func written[T Object](old T, r Request) (T, error) {
	if r.Verb == "update" {
		return decode[T](r.Body)
	}
	document, err := json.Marshal(old)
	if err == nil {
		document, err = patched(document, old, r)
	}
	if err != nil {
		return old, err
	}
	return decode[T](document)
}

func patched(document []byte, schema runtime.Object, r Request) ([]byte, error) {
	switch types.PatchType(r.contentType) {
	case types.MergePatchType:
		return jsonpatch.MergePatch(document, r.Body)
	case types.JSONPatchType:
		patch, err := jsonpatch.DecodePatch(r.Body)
		if err != nil {
			return nil, err
		}
		return patch.Apply(document)
	case types.StrategicMergePatchType, types.ApplyYAMLPatchType:
		// An apply merges lists by the same keys. It differs only in what it removes.
		patch, err := yaml.YAMLToJSON(r.Body)
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(document, patch, schema)
	}
	return nil, fmt.Errorf("the content type %.50q is no patch", r.contentType)
}
