package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/multiccm/multiccm/sharding/lease"
)

const (
	// firstAnswerTimeout finds out quickly that there is no cluster.
	firstAnswerTimeout = 5 * time.Second
	requestTimeout     = time.Minute
)

// Reader reads a cluster with one request for each kind of object, paging aside.
type Reader struct {
	// Neither can change anything: their transport refuses writes.
	Kube   *rest.Config
	Client kubernetes.Interface

	namespace   string
	firstAnswer time.Duration
	serverTime  atomic.Pointer[time.Time]
}

// NewReader returns a Reader for the shards whose Leases are in namespace. It does no I/O.
func NewReader(kube *rest.Config, namespace string) (*Reader, error) {
	r := &Reader{namespace: namespace, firstAnswer: cmp.Or(kube.Timeout, firstAnswerTimeout)}
	kube = rest.CopyConfig(kube)
	kube.Timeout, kube.QPS, kube.WarningHandler = cmp.Or(kube.Timeout, requestTimeout), -1, rest.NoWarnings{}
	if kube.ExecProvider != nil {
		r.firstAnswer = kube.Timeout // The login may be waiting for a person.
	}
	kube.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return new(lease.Fence).Transport(clockTransport{next: next, seen: &r.serverTime}, func(req *http.Request) bool {
			return req.Method != http.MethodGet && !strings.HasSuffix(req.URL.Path, "subjectaccessreviews")
		})
	})
	var err error
	r.Kube = kube
	r.Client, err = kubernetes.NewForConfig(kube)
	return r, err
}

// clockTransport notes the server's time, so that a laptop's wrong clock makes no Lease look expired.
type clockTransport struct {
	next http.RoundTripper
	seen *atomic.Pointer[time.Time]
}

func (t clockTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(req)
	if err == nil {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			t.seen.Store(&date)
		}
	}
	return response, err
}

// Shards returns a Snapshot without Nodes.
func (r *Reader) Shards(ctx context.Context) (Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, r.firstAnswer)
	defer cancel()
	leases, err := r.Leases(ctx, r.namespace)
	snapshot := Snapshot{Now: time.Now(), Namespace: r.namespace, Leases: leases}
	if date := r.serverTime.Load(); date != nil {
		snapshot.Now = *date
	}
	return snapshot, err
}

// Snapshot reads the Leases and the Nodes.
func (r *Reader) Snapshot(ctx context.Context) (Snapshot, error) {
	snapshot, err := r.Shards(ctx)
	if err == nil {
		snapshot.Nodes, err = List[*v1.Node](ctx, "Nodes", r.Client.CoreV1().Nodes().List, "")
	}
	return snapshot, err
}

// Leases lists those of a namespace or, given none, all but the kubelets'.
func (r *Reader) Leases(ctx context.Context, namespace string) ([]*coordinationv1.Lease, error) {
	selector := fields.OneTermNotEqualSelector("metadata.namespace", v1.NamespaceNodeLease)
	return List[*coordinationv1.Lease](ctx, "Leases", r.Client.CoordinationV1().Leases(namespace).List, selector.String())
}

// Services lists those of a namespace or, given none, all.
func (r *Reader) Services(ctx context.Context, namespace string) ([]*v1.Service, error) {
	return List[*v1.Service](ctx, "Services", r.Client.CoreV1().Services(namespace).List, "")
}

// Events lists those about one object. A Node's are in the default namespace.
func (r *Reader) Events(ctx context.Context, namespace string, uid types.UID) ([]*v1.Event, error) {
	events := r.Client.CoreV1().Events(cmp.Or(namespace, metav1.NamespaceDefault))
	return List[*v1.Event](ctx, "Events", events.List, fields.OneTermEqualSelector("involvedObject.uid", string(uid)).String())
}

// LastDeletionEvent says who deleted a Node that is gone, if an Event still tells.
func (r *Reader) LastDeletionEvent(ctx context.Context, name string) string {
	selector := fields.Set{"involvedObject.kind": "Node", "involvedObject.name": name, "reason": "DeletingNode"}
	events, _ := List[*v1.Event](ctx, "Events", r.Client.CoreV1().Events(metav1.NamespaceDefault).List, selector.String())
	if len(events) == 0 {
		return ""
	}
	last := events[len(events)-1]
	return fmt.Sprintf(". At %s: %s", last.CreationTimestamp.UTC().Format(time.RFC3339), last.Message)
}

// Names returns those of the "nodes", or of a namespace's "services", or none if they cannot be read at once.
func (r *Reader) Names(ctx context.Context, resource, namespace string) []string {
	ctx, cancel := context.WithTimeout(ctx, r.firstAnswer)
	defer cancel()
	body, _ := r.Client.CoreV1().RESTClient().Get().NamespaceIfScoped(namespace, resource != "nodes").Resource(resource).
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
	var list metav1.PartialObjectMetadataList
	_ = json.Unmarshal(body, &list)
	names := make([]string, len(list.Items))
	for i := range list.Items {
		names[i] = list.Items[i].Name
	}
	return names
}

// List pages through the objects that match a field selector, in the server's order: by name.
func List[T, L runtime.Object](ctx context.Context, what string, page func(context.Context, metav1.ListOptions) (L, error), selector string) ([]T, error) {
	var all []T
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return page(ctx, opts) })
	err := pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: selector}, func(item runtime.Object) error {
		all = append(all, item.(T))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", what, err)
	}
	return all, nil
}
