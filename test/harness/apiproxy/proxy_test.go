package apiproxy_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/multiccm/multiccm/test/harness/apiproxy"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// fixture is a cluster, and an admin's client that reaches it through a proxy.
type fixture struct {
	*cluster.Cluster
	t       *testing.T
	proxy   *apiproxy.Proxy
	proxied kubernetes.Interface
}

func TestProxy(t *testing.T) {
	var pool cluster.Pool
	t.Cleanup(func() { must(t, pool.Close()) })
	for name, run := range map[string]func(*fixture){
		"a client keeps its name and its rights":           keepsUsers,
		"a held watch falls behind while all else passes":  holdsWatches,
		"a new informer starts in the past and catches up": rewindsLists,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{Cluster: pool.Get(t), t: t}
			f.proxy = apiproxy.NewForTest(t, f.Cluster, apiproxy.Options{})
			f.proxied = f.clientFor(cluster.User{Name: "admin", Admin: true})
			run(f)
		})
	}
}

func keepsUsers(f *fixture) {
	_, err := f.clientFor(cluster.User{Name: "nobody"}).CoreV1().Nodes().List(f.t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		f.t.Errorf("a user without rights got %v, want Forbidden", err)
	}
	f.addNode("a")
	if writes := f.AuditForTest(f.t, cluster.AuditQuery{User: "admin"}); len(writes) != 1 {
		f.t.Errorf("the admin's writes are %v, want one", writes)
	}
}

func holdsWatches(f *fixture) {
	f.addNode("before")
	nodes := f.watchNodes()
	f.awaitNodes(nodes, "before")

	unrelated := f.proxy.HoldWatches("services")
	f.addNode("meanwhile")
	f.awaitNodes(nodes, "before", "meanwhile")

	lag := f.proxy.HoldWatches("nodes")
	f.addNode("new")
	f.awaitHeld(lag)
	f.expectListed("before", "meanwhile", "new")
	f.awaitNodes(nodes, "before", "meanwhile")

	lag.End()
	f.awaitNodes(nodes, "before", "meanwhile", "new")
	if held := unrelated.HeldWatches(); held != 0 {
		f.t.Errorf("%d watches of Services were held, and there is none", held)
	}
}

func rewindsLists(f *fixture) {
	version := f.addNode("old")
	must(f.t, f.Client.CoreV1().Nodes().Delete(f.t.Context(), "old", metav1.DeleteOptions{}))
	f.addNode("new")

	lag := f.proxy.Rewind(version, "nodes")
	nodes := f.watchNodes()
	f.awaitHeld(lag)
	f.expectListed("new")
	f.awaitNodes(nodes, "old")
	if lists := lag.OldLists(); lists != 1 {
		f.t.Errorf("%d lists were rewound, want only the informer's", lists)
	}

	lag.End()
	f.awaitNodes(nodes, "new")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) clientFor(user cluster.User) kubernetes.Interface {
	user.Via = f.proxy.Addr()
	config, err := f.ConfigFor(user)
	must(f.t, err)
	return kubernetes.NewForConfigOrDie(config)
}

// addNode writes through the proxy, and returns the Node's resourceVersion.
func (f *fixture) addNode(name string) string {
	node, err := f.proxied.CoreV1().Nodes().Create(f.t.Context(), cluster.NodeSpec{Name: name}.Node(), metav1.CreateOptions{})
	must(f.t, err)
	return node.ResourceVersion
}

func (f *fixture) watchNodes() cache.Store {
	informer := coreinformers.NewNodeInformer(f.proxied, 0, nil)
	go informer.RunWithContext(f.t.Context())
	return informer.GetStore()
}

func (f *fixture) awaitNodes(store cache.Store, want ...string) {
	f.t.Helper()
	cluster.Eventually(f.t, fmt.Sprint("the informer has ", want), func(context.Context) error {
		got := slices.Sorted(slices.Values(store.ListKeys()))
		if !slices.Equal(got, want) {
			return fmt.Errorf("it has %v", got)
		}
		return nil
	})
}

func (f *fixture) awaitHeld(lag *apiproxy.Lag) {
	f.t.Helper()
	cluster.Eventually(f.t, "an event is held back", func(context.Context) error {
		if lag.HeldWatches() == 0 {
			return errors.New("none is")
		}
		return nil
	})
}

// expectListed checks a consistent list through the proxy.
func (f *fixture) expectListed(want ...string) {
	f.t.Helper()
	list, err := f.proxied.CoreV1().Nodes().List(f.t.Context(), metav1.ListOptions{})
	must(f.t, err)
	var got []string
	for _, node := range list.Items {
		got = append(got, node.Name)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("a consistent list has %v, want %v", got, want)
	}
}
