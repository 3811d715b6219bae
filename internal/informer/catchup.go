package informer

import (
	"context"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/multiccm/multiccm/internal/notify"
)

const (
	compareEvery = 10 * time.Millisecond

	// relistAfter is how long CatchUp waits for the cache before it lists again.
	relistAfter = 2 * time.Second
)

// CatchUp returns nil once the cache shows every change that was made before the
// call. It returns an error if it cannot list the objects, or if ctx ends.
//
// A resourceVersion alone cannot prove that: an idle watch learns the current one
// only about once a minute. So CatchUp compares the cache with a consistent list
// of the objects' metadata.
func (i *Informer) CatchUp(ctx context.Context, client metadata.ResourceInterface) error {
	awaited, err := listVersions(ctx, client)
	if err != nil {
		return fmt.Errorf("listing %s: %w", i.resource, err)
	}
	caughtUp := func(context.Context) (bool, error) { return i.HasSynced() && awaited.shownBy(i.GetStore()), nil }
	for wait.PollUntilContextTimeout(ctx, compareEvery, relistAfter, true, caughtUp) != nil {
		// An object that has been deleted since the first list will never show.
		current, err := listVersions(ctx, client)
		if err != nil {
			return fmt.Errorf("waiting for the watch on %s to catch up: %w", i.resource, err)
		}
		maps.DeleteFunc(awaited.objects, func(key, _ string) bool { return current.objects[key] == "" })
	}
	return nil
}

// versions holds the resourceVersion of a list, and those of its objects by key.
type versions struct {
	list    string
	objects map[string]string
}

func listVersions(ctx context.Context, client metadata.ResourceInterface) (versions, error) {
	v := versions{objects: map[string]string{}}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := client.List(ctx, options)
		if err == nil {
			v.list = page.ResourceVersion
		}
		return page, err
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(metav1.Object)
		v.objects[cache.MetaObjectToName(object).String()] = object.GetResourceVersion()
		return nil
	})
	return v, err
}

// shownBy reports whether store has every listed object in that version or a later
// one, and no object that had been deleted by the time of the list.
func (v versions) shownBy(store cache.Store) bool {
	shown := 0
	for _, item := range store.List() {
		cached := item.(metav1.Object)
		listed, exists := v.objects[cache.MetaObjectToName(cached).String()]
		switch {
		case !exists && !notify.Newer(cached.GetResourceVersion(), v.list):
			return false
		case exists && !notify.Newer(listed, cached.GetResourceVersion()):
			shown++
		}
	}
	return shown == len(v.objects)
}
