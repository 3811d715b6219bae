package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/property"
)

func node(name, version string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(version)}}
}

// serve returns the configuration of a child that sees the Nodes and may do nothing else.
func serve(t *testing.T, nodes *Store[*v1.Node], refused func(string)) *rest.Config {
	t.Helper()
	server, err := Listen(API{
		Nodes:    Resource[*v1.Node]{Store: nodes},
		Services: Resource[*v1.Service]{Store: NewStore[*v1.Service]("Service")},
		Allows:   func(Request) bool { return false },
		Watching: func() {},
		Refused:  refused,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	config, err := clientcmd.RESTConfigFromKubeConfig(server.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	return config
}

func TestAWatchEndsWithWhatTheStoreHas(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		store := NewStore[*v1.Node]("Node")
		want, seen := map[string]types.UID{}, map[string]types.UID{}
		_, version := store.List()
		for i, step := range rapid.SliceOf(rapid.SampledFrom(strings.Fields("+a +b +c -a -b -c read"))).Draw(t, "steps") {
			switch name := step[1:]; step[0] {
			case '+':
				store.Put(node(name, fmt.Sprint(i)))
				want[name] = types.UID(fmt.Sprint(i))
				continue
			case '-':
				store.Delete(types.NamespacedName{Name: name})
				delete(want, name)
				continue
			}
			var events []watchEvent
			events, version, _ = store.since(version)
			for _, event := range events {
				object := event.Object.(*v1.Node)
				if _, known := seen[object.Name]; known == (event.Type == watch.Added) {
					t.Fatalf("%s of %s, with %v seen", event.Type, object.Name, seen)
				}
				seen[object.Name] = object.UID
				if event.Type == watch.Deleted {
					delete(seen, object.Name)
				}
			}
			if !maps.Equal(seen, want) {
				t.Fatalf("the watch has %v, want %v", seen, want)
			}
		}
	})
}

func TestAStoreDoesNotGrowWithItsChanges(t *testing.T) {
	store := NewStore[*v1.Node]("Node")
	store.Put(node("stays", ""))
	_, lagging := store.List()
	for i := range 10 * mostDeletions {
		store.Put(node("stays", ""))
		store.Put(node(fmt.Sprint(i), ""))
		store.Delete(types.NamespacedName{Name: fmt.Sprint(i)})
	}
	if _, _, known := store.since(lagging); known || store.changes.Len() != mostDeletions+1 || len(store.byName) != 1 {
		t.Errorf("it keeps %d changes of %d objects, and an old watch may go on: %t", store.changes.Len(), len(store.byName), known)
	}
}

// Today's client-go lists by watching, and hangs without the bookmark.
func TestAnInformerFollowsTheStore(t *testing.T) {
	store := NewStore[*v1.Node]("Node")
	store.Put(node("before", ""))
	config := serve(t, store, func(request string) { t.Errorf("refused %s", request) })
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
			if !r.URL.Query().Has("watch") {
				t.Errorf("the informer has fallen back on %s", r.URL)
			}
			return next.RoundTrip(r)
		})
	})
	informer := coreinformers.NewNodeInformer(kubernetes.NewForConfigOrDie(config), 0, nil)
	go informer.RunWithContext(t.Context())
	expect := func(name string) {
		cluster.Eventually(t, "the informer has only "+name, func(context.Context) error {
			if keys := informer.GetStore().ListKeys(); !informer.HasSynced() || len(keys) != 1 || keys[0] != name {
				return fmt.Errorf("it has %q", keys)
			}
			return nil
		})
	}
	expect("before")
	store.Put(node("after", ""))
	store.Delete(types.NamespacedName{Name: "before"})
	expect("after")
}

func TestWhatIsNotKnownIsRefused(t *testing.T) {
	store := NewStore[*v1.Node]("Node")
	store.Put(node("a", ""))
	refusals := make(chan string, 1)
	config := serve(t, store, func(request string) { refusals <- request })
	client := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	for want, request := range map[string]*rest.Request{
		"get secrets kube-system/a":       client.Get().AbsPath("/api/v1/namespaces/kube-system/secrets/a"),
		"list leases.coordination.k8s.io": client.Get().AbsPath("/apis/coordination.k8s.io/v1/leases"),
		"create nodes":                    client.Post().AbsPath("/api/v1/nodes").Body(node("b", "")),
		"delete nodes a":                  client.Delete().AbsPath("/api/v1/nodes/a"),
		"deletecollection nodes":          client.Delete().AbsPath("/api/v1/nodes"),
		"get nodes/proxy a":               client.Get().AbsPath("/api/v1/nodes/a/proxy"),
		"list nodes":                      client.Get().AbsPath("/api/v1/nodes").Param("labelSelector", "a=b"),
		"get /metrics":                    client.Get().AbsPath("/metrics"),
	} {
		if err := request.Do(t.Context()).Error(); !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v", want, err)
		} else if got := <-refusals; got != want {
			t.Errorf("the refusal is %q, want %q", got, want)
		}
	}

	config.BearerToken = serve(t, store, nil).BearerToken
	if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().Get(t.Context(), "a", metav1.GetOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("with another child's token: got %v", err)
	}
}
