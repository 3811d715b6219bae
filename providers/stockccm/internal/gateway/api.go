// Package gateway is the Kubernetes API that a child sees.
//
// Nodes and Services come from Stores that the shard fills, and the child's writes to them go
// to the shard. Other requests reach the API server if they are allowed, and are refused otherwise.
package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httputil"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

// largestBody is the API server's own limit.
const largestBody = 3 << 20

// ErrRefused is what a handler wraps to refuse a write.
var ErrRefused = errors.New("multiccm does not allow that")

// Resource is the Nodes or the Services of a child. Its functions are called only for an
// object that is in the Store. What has no function is refused.
type Resource[T Object] struct {
	*Store[T]

	// Write gets an object before and after an update or a patch, and returns the answer.
	Write func(ctx context.Context, old, updated T) (T, error)

	// Remove gets an object that the child has asked to delete.
	Remove func(object T)

	// Read, if set, sees each get of an object and returns the answer.
	Read func(object T) T
}

// API is what one child may do.
type API struct {
	Nodes    Resource[*v1.Node]
	Services Resource[*v1.Service]

	// Event gets each Event that the child records. None is stored.
	Event func(*v1.Event)

	// Allows reports whether any other request may pass to Upstream. If it sets the Name
	// of a list or a watch, that gets only the object of this name.
	Allows   func(Request) bool
	Upstream httputil.ReverseProxy

	// Watching is called whenever the child begins to watch Nodes, and Refused gets each request that is refused.
	Watching func()
	Refused  func(description string)
}

// Request is a child's request, as an authorizer would see it.
type Request struct {
	*request.RequestInfo
	Body []byte

	contentType string
}

// FullResource returns the resource as RBAC spells it, such as "serviceaccounts/token".
func (r Request) FullResource() string { return path.Join(r.Resource, r.Subresource) }

// String returns a text such as "get secrets kube-system/a".
func (r Request) String() string {
	if !r.IsResourceRequest {
		return fmt.Sprintf("%s %.200s", r.Verb, r.Path)
	}
	resource := schema.GroupResource{Group: r.APIGroup, Resource: r.FullResource()}
	return strings.TrimSpace(fmt.Sprintf("%s %.100s %.200s", r.Verb, resource, path.Join(r.Namespace, r.Name)))
}

// isDiscovery is true for what any user may read: the server's version, and which APIs it has.
func (r Request) isDiscovery() bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.Path, "/"), "/")
	return !r.IsResourceRequest && r.Verb == "get" && slices.Contains([]string{"version", "api", "apis"}, first)
}

// CreatedName returns the name of the object in the body, or "".
func (r Request) CreatedName() string {
	object, err := decode[Object](r.Body)
	if err != nil {
		return ""
	}
	return object.GetName()
}

var requests = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func (a API) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	info, infoErr := requests.NewRequestInfo(raw)
	body, bodyErr := io.ReadAll(http.MaxBytesReader(w, raw.Body, largestBody))
	if infoErr != nil || bodyErr != nil || path.Clean(raw.URL.Path) != raw.URL.Path {
		reply(w, http.StatusBadRequest, statusOf(apierrors.NewBadRequest("the request is malformed")))
		return
	}
	r := Request{RequestInfo: info, Body: body}
	r.contentType, _, _ = mime.ParseMediaType(raw.Header.Get("Content-Type")) // A patch without one fails later.

	err := a.route(w, raw, r)
	if errors.Is(err, ErrRefused) {
		a.Refused(r.String())
		err = apierrors.NewForbidden(schema.GroupResource{Group: r.APIGroup, Resource: r.Resource}, r.Name, err)
	}
	if err != nil {
		status := statusOf(err)
		reply(w, int(status.Code), status)
	}
}

// route returns an error unless it has answered.
func (a API) route(w http.ResponseWriter, raw *http.Request, r Request) error {
	isCore := r.IsResourceRequest && r.APIGroup == ""
	switch {
	case r.Verb == "get" && r.Path == "/healthz":
		_, _ = io.WriteString(w, "ok") // The child may have left.
		return nil
	case isCore && r.Resource == "nodes":
		if r.Verb == "watch" {
			a.Watching()
		}
		return a.Nodes.serve(w, raw, r)
	case isCore && r.Resource == "services":
		return a.Services.serve(w, raw, r)
	case isCore && r.Resource == "events" && r.Verb == "create":
		event, err := decode[*v1.Event](r.Body)
		if err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		a.Event(event)
		reply(w, http.StatusCreated, event)
		return nil
	case isCore && r.Resource == "events" && r.Verb == "patch":
		// client-go then sends the repeated Event whole.
		return apierrors.NewNotFound(v1.Resource("events"), r.Name)
	case r.isDiscovery(), a.Allows(r):
		a.passOn(w, raw, r)
		return nil
	}
	return ErrRefused
}

func (a API) passOn(w http.ResponseWriter, raw *http.Request, r Request) {
	raw.Body = io.NopCloser(bytes.NewReader(r.Body))
	if query := raw.URL.Query(); r.Name != "" && (r.Verb == "list" || r.Verb == "watch") {
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", r.Name).String())
		raw.URL.RawQuery = query.Encode()
	}
	upstream := a.Upstream
	upstream.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusForbidden {
			a.Refused(r.String() + ", for which multiccm's role lacks the right")
		}
		return nil
	}
	upstream.ServeHTTP(w, raw)
}

func (res Resource[T]) serve(w http.ResponseWriter, raw *http.Request, r Request) error {
	if r.Verb == "list" || r.Verb == "watch" {
		return res.serveAll(w, raw, r)
	}
	handled := r.Verb == "get" || r.Verb == "delete" && res.Remove != nil || slices.Contains([]string{"update", "patch"}, r.Verb) && res.Write != nil
	if !handled || r.Subresource != "" && r.Subresource != "status" || raw.URL.Query().Has("dryRun") {
		return ErrRefused
	}
	object, found := res.Get(types.NamespacedName{Namespace: r.Namespace, Name: r.Name})
	switch {
	case !found:
		return apierrors.NewNotFound(v1.Resource(r.Resource), r.Name)
	case r.Verb == "get" && res.Read != nil:
		object = res.Read(object)
	case r.Verb == "delete":
		res.Remove(object)
	case r.Verb != "get":
		updated, err := written(object, r)
		if err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		if updated.GetUID() != object.GetUID() {
			return apierrors.NewConflict(v1.Resource(r.Resource), r.Name, errors.New("the object has been replaced"))
		}
		if object, err = res.Write(raw.Context(), object, updated); err != nil {
			return err
		}
	}
	reply(w, http.StatusOK, object)
	return nil
}

// serveAll refuses selectors. To ignore one would show the child what it does not expect.
func (res Resource[T]) serveAll(w http.ResponseWriter, raw *http.Request, r Request) error {
	var options metav1.ListOptions
	if err := scheme.ParameterCodec.DecodeParameters(raw.URL.Query(), v1.SchemeGroupVersion, &options); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	switch {
	case options.LabelSelector+options.FieldSelector != "", r.Verb == "watch" && r.Namespace+r.Name != "":
		return fmt.Errorf("%w with a selector", ErrRefused)
	case r.Verb == "list":
		res.serveList(w, r.Namespace)
	default:
		res.serveWatch(raw.Context(), w, options)
	}
	return nil
}

// reply answers in JSON, which every client takes.
func reply(w http.ResponseWriter, code int, object runtime.Object) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(object) // The child may have left.
}

func statusOf(err error) *metav1.Status {
	known, isKnown := errors.AsType[*apierrors.StatusError](err)
	if !isKnown {
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &status
}
