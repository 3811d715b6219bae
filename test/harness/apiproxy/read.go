package apiproxy

import (
	"encoding/json"
	"net/http"
	"net/url"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// read is a request that may list or watch a collection. It is empty for a write.
type read struct {
	// resource is the last segment of the path, such as "nodes".
	resource string
	query    url.Values
}

func readOf(r *http.Request) read {
	if r.Method != http.MethodGet {
		return read{}
	}
	return read{resource: path.Base(r.URL.Path), query: r.URL.Query()}
}

func (r read) watches() bool { return r.query.Get("watch") == "true" }

// streamsList reports whether the request is a watch that begins with the current objects.
func (r read) streamsList() bool { return r.query.Get("sendInitialEvents") == "true" }

// acceptsAnyVersion reports whether the request is a list that may be arbitrarily
// stale, as an informer's first one is.
func (r read) acceptsAnyVersion() bool {
	return !r.watches() && r.query.Get("resourceVersion") == "0"
}

// refuseStreamingList answers as an API server without the feature WatchList does.
// An informer then falls back on a list and a watch.
func refuseStreamingList(w http.ResponseWriter) {
	status := apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "ListOptions"}, "",
		field.ErrorList{field.Forbidden(field.NewPath("sendInitialEvents"), "the feature WatchList is off")}).Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // A client that has left needs no answer.
}
