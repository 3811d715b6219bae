package informer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

var pool cluster.Pool

func TestMain(m *testing.M) { os.Exit(pool.Run(m)) }

func TestCatchUpWaitsForEveryKindOfChangeThatTheWatchHasMissed(t *testing.T) {
	c := pool.Get(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	nodes := c.Client.CoreV1().Nodes()
	direct := metadata.NewForConfigOrDie(c.Config).Resource(v1.SchemeGroupVersion.WithResource("nodes"))
	for _, change := range []func() error{
		func() error {
			_, err := c.RegisterNode(t.Context(), cluster.NodeSpec{Name: "a"})
			return err
		},
		func() error {
			_, err := nodes.Patch(t.Context(), "a", types.MergePatchType, []byte(`{"metadata":{"labels":{"a":"b"}}}`), metav1.PatchOptions{})
			return err
		},
		func() error { return nodes.Delete(t.Context(), "a", metav1.DeleteOptions{}) },
	} {
		relay := faultproxy.NewRelayForTest(t, c.Addr())
		config, err := c.ConfigFor(cluster.User{Name: "informer", Admin: true, Via: relay.Addr()})
		must(err)
		informer := New(kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient(), "nodes", "", &v1.Node{}, nil)
		var running sync.WaitGroup
		running.Go(func() { informer.RunWithContext(t.Context()) })
		t.Cleanup(running.Wait)
		must(informer.CatchUp(t.Context(), direct))

		relay.Cut()
		must(change())
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		err = informer.CatchUp(ctx, direct)
		cancel()
		if err == nil {
			t.Errorf("a cache that lacks a change has passed: %v", informer.GetStore().ListKeys())
		}
		relay.Heal()
		must(informer.CatchUp(t.Context(), direct))
	}
}

func TestAFailureIsReportedOnlyWhileItLasts(t *testing.T) {
	i := &Informer{resource: "nodes"}
	i.setFailure(errors.New("forbidden"))
	if err := i.Failure(); err != nil {
		t.Errorf("a new failure is reported: %v", err)
	}
	i.failingSince = i.failingSince.Add(-failingAfter)
	i.setFailure(errors.New("still forbidden"))
	if got := fmt.Sprint(i.Failure()); got != "cannot watch nodes: still forbidden" {
		t.Errorf("got %s", got)
	}
	i.setFailure(nil)
	if err := i.Failure(); err != nil {
		t.Errorf("a failure that is over is reported: %v", err)
	}
}

func TestReplayedEventsAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		options    metav1.ListOptions
		sent, want []string
	}{
		"from before the start": {metav1.ListOptions{ResourceVersion: "10"}, []string{"9", "10", "11"}, []string{"11"}},
		"in the middle":         {metav1.ListOptions{ResourceVersion: "10"}, []string{"12", "11", "12", "100"}, []string{"12", "100"}},
		"after the objects that exist already": {
			metav1.ListOptions{SendInitialEvents: new(true)}, []string{"7", "3", "bookmark", "7", "21"}, []string{"7", "3", "20", "21"},
		},
	} {
		source := watch.NewFakeWithChanSize(len(c.sent), false)
		for _, version := range c.sent {
			if version == "bookmark" {
				source.Action(watch.Bookmark, &v1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "20"}})
			} else {
				source.Modify(&v1.Node{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}})
			}
		}
		source.Stop()
		var got []string
		for event := range withoutReplays(source, c.options).ResultChan() {
			got = append(got, event.Object.(*v1.Node).ResourceVersion)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
