package vsphere

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"golang.org/x/sync/errgroup"
)

// namesLast is how long the name of a tag is believed without reading it again.
const namesLast = time.Minute

// tagCache is what a session knows of the tag service. The turn guards it.
type tagCache struct {
	turn   turn
	begun  atomic.Uint64
	latest *tagging

	// These map IDs to names: of all categories, and of the tags in the two that matter.
	categories, names map[string]string
	namedAt           time.Time
}

func newTagCache() *tagCache {
	return &tagCache{turn: newTurn(), categories: map[string]string{}, names: map[string]string{}}
}

// readTags returns the latest tagging if it is good enough, and else reads one.
func (s *session) readTags(ctx context.Context, goodEnough func(*tagging) bool) (*tagging, error) {
	cache := s.tags
	if err := cache.turn.take(ctx); err != nil {
		return nil, err
	}
	defer cache.turn.release()
	if cache.latest != nil && goodEnough(cache.latest) {
		return cache.latest, nil
	}
	result := &tagging{serial: cache.begun.Add(1), readAt: s.vcenter.clock.Now()}
	err := s.withREST(ctx, func(client *rest.Client) error {
		reading := tagReading{tagCache: cache, vcenter: s.vcenter, manager: tags.NewManager(client)}
		err := reading.run(ctx, result)
		if hasStatus(err, http.StatusNotFound) { // A tag or a category has been deleted.
			clear(cache.categories)
			clear(cache.names)
			err = reading.run(ctx, result)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cache.latest = result
	return result, nil
}

// tagReading asks what the zone and region tags are attached to, so its cost
// grows with the zones and not with the Nodes.
type tagReading struct {
	*tagCache
	vcenter *vcenter
	manager *tags.Manager

	// The lock guards these and the cache's maps during a wave.
	mu       sync.Mutex
	members  map[string][]string
	attached map[string][]moref
}

// request is one REST call, and what to do with its answer under the lock.
type request struct {
	operation string
	send      func(context.Context) (keep func(), err error)
}

// run takes one round trip unless there is a new tag, as it asks about the tags
// that it knows while it lists those that exist.
func (r *tagReading) run(ctx context.Context, result *tagging) error {
	r.members, r.attached = map[string][]string{}, map[string][]moref{}
	rename := result.readAt.Sub(r.namedAt) > namesLast
	zoneID, regionID, err := r.findCategories(ctx, rename)
	if err != nil {
		return err
	}
	known := slices.Collect(maps.Keys(r.names))
	if err := r.wave(ctx, append(r.aboutTags(known, rename), r.listTags(zoneID), r.listTags(regionID))); err != nil {
		return err
	}
	existing := slices.Concat(r.members[zoneID], r.members[regionID])
	added := slices.DeleteFunc(slices.Clone(existing), func(id string) bool { return slices.Contains(known, id) })
	if err := r.wave(ctx, r.aboutTags(added, true)); err != nil {
		return err
	}
	maps.DeleteFunc(r.names, func(id, _ string) bool { return !slices.Contains(existing, id) })
	result.zones, result.regions = r.byObject(zoneID), r.byObject(regionID)
	return nil
}

// findCategories makes no call once it has found both.
func (r *tagReading) findCategories(ctx context.Context, rename bool) (zoneID, regionID string, err error) {
	wanted := r.vcenter.nodes.Categories
	idOf := func(name string) string {
		for id, known := range r.categories {
			if known == name {
				return id
			}
		}
		return ""
	}
	if rename {
		r.namedAt = r.vcenter.clock.Now()
	}
	if idOf(wanted.Zone) == "" || idOf(wanted.Region) == "" {
		if err := r.readCategories(ctx, rename); err != nil {
			return "", "", err
		}
	}
	for _, name := range []string{wanted.Zone, wanted.Region} {
		if idOf(name) == "" {
			return "", "", fmt.Errorf("the tag category %q does not exist, or the user may not see it", name)
		}
	}
	return idOf(wanted.Zone), idOf(wanted.Region), nil
}

func (r *tagReading) readCategories(ctx context.Context, rename bool) error {
	var ids []string
	err := call(ctx, "ListCategories", r.vcenter.limits.call, func(ctx context.Context) (err error) {
		ids, err = r.manager.ListCategories(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var requests []request
	for _, id := range ids {
		if _, known := r.categories[id]; rename || !known {
			requests = append(requests, request{"GetCategory", func(ctx context.Context) (func(), error) {
				category, err := r.manager.GetCategory(ctx, id)
				return func() { r.categories[id] = category.Name }, err
			}})
		}
	}
	return r.wave(ctx, requests)
}

func (r *tagReading) listTags(categoryID string) request {
	return request{"ListTagsForCategory", func(ctx context.Context) (func(), error) {
		ids, err := r.manager.ListTagsForCategory(ctx, categoryID)
		return func() { r.members[categoryID] = ids }, err
	}}
}

// aboutTags asks what tags are attached to, and if need be what they are called.
func (r *tagReading) aboutTags(ids []string, withNames bool) []request {
	if len(ids) == 0 {
		return nil
	}
	requests := []request{{"ListAttachedObjectsOnTags", func(ctx context.Context) (func(), error) {
		answer, err := r.manager.ListAttachedObjectsOnTags(ctx, ids)
		return func() {
			for _, tag := range answer {
				for _, object := range tag.ObjectIDs {
					r.attached[tag.TagID] = append(r.attached[tag.TagID], plain(object.Reference()))
				}
			}
		}, err
	}}}
	if !withNames {
		return requests
	}
	for _, id := range ids {
		requests = append(requests, request{"GetTag", func(ctx context.Context) (func(), error) {
			tag, err := r.manager.GetTag(ctx, id)
			return func() { r.names[id] = tag.Name }, err
		}})
	}
	return requests
}

// wave sends requests at once.
func (r *tagReading) wave(ctx context.Context, requests []request) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	for _, each := range requests {
		group.Go(func() error {
			return call(ctx, each.operation, r.vcenter.limits.call, func(ctx context.Context) error {
				keep, err := each.send(ctx)
				if err == nil {
					r.mu.Lock()
					defer r.mu.Unlock()
					keep()
				}
				return err
			})
		})
	}
	return group.Wait()
}

// byObject returns a category's tag on each object. Of several, the first by name counts.
func (r *tagReading) byObject(categoryID string) map[moref]string {
	names := map[moref]string{}
	for _, id := range r.members[categoryID] {
		for _, object := range r.attached[id] {
			if other, tagged := names[object]; !tagged || r.names[id] < other {
				names[object] = r.names[id]
			}
		}
	}
	return names
}
