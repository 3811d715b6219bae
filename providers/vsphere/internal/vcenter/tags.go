package vcenter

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

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
)

// namesTTL is how long the name of a tag or a category is cached.
const namesTTL = time.Minute

// tagCache holds a session's latest snapshot of the tags.
type tagCache struct {
	reading *cloudapi.SoftLock
	begun   atomic.Uint64
	latest  atomic.Pointer[tagSnapshot]
}

func newTagCache(maxWait time.Duration) *tagCache {
	return &tagCache{reading: cloudapi.NewSoftLock(maxWait)}
}

// tagNames maps IDs to names: of all categories, and of the tags in the two that matter.
type tagNames struct {
	categories, names map[string]string
	namedAt           time.Time
}

// readTags returns the latest snapshot if it is good enough, and otherwise reads one.
func (s *Session) readTags(ctx context.Context, categories config.Categories, goodEnough func(*tagSnapshot) bool) (*tagSnapshot, error) {
	cache := s.tags
	if latest := cache.latest.Load(); latest != nil && goodEnough(latest) {
		return latest, nil
	}
	unlock := cache.reading.Lock(ctx)
	defer unlock()

	known := tagNames{categories: map[string]string{}, names: map[string]string{}}
	if latest := cache.latest.Load(); latest != nil {
		if goodEnough(latest) {
			return latest, nil
		}
		// Each read works on its own copy, because two may overlap.
		known = tagNames{categories: maps.Clone(latest.names.categories), names: maps.Clone(latest.names.names), namedAt: latest.names.namedAt}
	}
	result := &tagSnapshot{serial: cache.begun.Add(1), readAt: s.client.clock.Now()}
	err := s.withREST(ctx, func(client *rest.Client) error {
		reader := tagReader{tagNames: known, client: s.client, wanted: categories, manager: tags.NewManager(client)}
		err := reader.run(ctx, result)
		if hasStatus(err, http.StatusNotFound) { // A tag or a category has been deleted.
			clear(reader.categories)
			clear(reader.names)
			err = reader.run(ctx, result)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	cache.latest.Store(result)
	return result, nil
}

// tagReader asks what the zone and region tags are attached to, so its cost
// grows with the zones and not with the Nodes.
type tagReader struct {
	client  *Client
	wanted  config.Categories
	manager *tags.Manager

	// mu guards the fields below during sendAll.
	mu sync.Mutex
	tagNames
	// members are the tags of each category, and attached the objects of each tag.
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
func (r *tagReader) run(ctx context.Context, result *tagSnapshot) error {
	r.members, r.attached = map[string][]string{}, map[string][]moref{}
	rename := result.readAt.Sub(r.namedAt) > namesTTL
	zoneID, regionID, err := r.findCategories(ctx, rename)
	if err != nil {
		return err
	}
	known := slices.Collect(maps.Keys(r.names))
	if err := r.sendAll(ctx, append(r.aboutTags(known, rename), r.listTags(zoneID), r.listTags(regionID))); err != nil {
		return err
	}
	existing := slices.Concat(r.members[zoneID], r.members[regionID])
	added := slices.DeleteFunc(slices.Clone(existing), func(id string) bool { return slices.Contains(known, id) })
	if err := r.sendAll(ctx, r.aboutTags(added, true)); err != nil {
		return err
	}
	maps.DeleteFunc(r.names, func(id, _ string) bool { return !slices.Contains(existing, id) })
	result.zones = r.byObject(zoneID)
	result.regions = r.byObject(regionID)
	result.names = r.tagNames
	return nil
}

// findCategories makes no call once it has found both.
func (r *tagReader) findCategories(ctx context.Context, rename bool) (zoneID, regionID string, err error) {
	wanted := r.wanted
	idOf := func(name string) string {
		for id, known := range r.categories {
			if known == name {
				return id
			}
		}
		return ""
	}
	if rename {
		r.namedAt = r.client.clock.Now()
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

func (r *tagReader) readCategories(ctx context.Context, rename bool) error {
	var ids []string
	err := call(ctx, "ListCategories", r.client.timeouts.Call, func(ctx context.Context) (err error) {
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
	return r.sendAll(ctx, requests)
}

func (r *tagReader) listTags(categoryID string) request {
	return request{"ListTagsForCategory", func(ctx context.Context) (func(), error) {
		ids, err := r.manager.ListTagsForCategory(ctx, categoryID)
		return func() { r.members[categoryID] = ids }, err
	}}
}

// aboutTags asks what tags are attached to, and if need be what they are called.
func (r *tagReader) aboutTags(ids []string, withNames bool) []request {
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

// sendAll sends requests concurrently.
func (r *tagReader) sendAll(ctx context.Context, requests []request) error {
	return concurrently(ctx, requests, func(ctx context.Context, each request) error {
		return call(ctx, each.operation, r.client.timeouts.Call, func(ctx context.Context) error {
			keep, err := each.send(ctx)
			if err != nil {
				return err
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			keep()
			return nil
		})
	})
}

// byObject returns a category's tag on each object. Of several, the first by name counts.
func (r *tagReader) byObject(categoryID string) map[moref]string {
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
