package nsx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// meta is what every NSX resource has. Its times are Unix milliseconds.
type meta struct {
	ID       string `json:"id"`
	Path     string `json:"path"`
	Tags     tags   `json:"tags"`
	Revision int64  `json:"_revision"`
	Created  int64  `json:"_create_time"`
	Modified int64  `json:"_last_modified_time"`
}

// object is an NSX resource. Spec holds the fields that this package manages.
type object[Spec any] struct {
	meta
	spec Spec

	// fields holds every field as it was read, _revision included, so that an update
	// preserves them. It is nil for a new object.
	fields map[string]json.RawMessage
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// collection is the API path of one kind of resource. kind is part of a metric's label.
type collection[Spec any] struct{ kind, path string }

var errListChanged = errors.New("it keeps changing while it is read")

// retryListChanged starts a list over if the collection has changed between two pages.
var retryListChanged = cloudapi.Retry{Attempts: 6, If: func(err error) bool { return errors.Is(err, errListChanged) }}

// list returns every object of the collection. A sync that shares them with others must not change them.
func (col collection[Spec]) list(ctx context.Context, c *client) ([]*object[Spec], error) {
	return cloudapi.Listing(ctx, col.path, func() (all []*object[Spec], err error) {
		err = retryListChanged.Do(ctx, func() (err error) {
			all, err = col.listOnce(ctx, c)
			return err
		})
		return all, err
	})
}

// listOnce fails with errListChanged if the collection changes between two pages. An
// object could then be missed and created again, or be seen twice and deleted as a
// duplicate.
func (col collection[Spec]) listOnce(ctx context.Context, c *client) ([]*object[Spec], error) {
	pages, total := 0, 0
	results, err := cloudapi.Pages("listing "+col.path, func(cursor *string) ([]json.RawMessage, *string, error) {
		query := url.Values{}
		if cursor != nil {
			query.Set("cursor", *cursor)
		}
		body, err := c.get(ctx, "List"+col.kind, col.path, query)
		if err != nil {
			return nil, nil, err
		}
		var page struct {
			Results []json.RawMessage `json:"results"`
			Total   int               `json:"result_count"` // Only the first page need have it.
			Cursor  string            `json:"cursor"`
		}
		// A response without results is an error, and never an empty list.
		if json.Unmarshal(body, &page) != nil || page.Results == nil {
			return nil, nil, fmt.Errorf("NSX gave a garbled list of %s", col.path)
		}
		pages++
		total = cmp.Or(total, page.Total)
		return page.Results, &page.Cursor, nil
	})
	if err != nil {
		return nil, err
	}

	var all []*object[Spec]
	ids := map[string]bool{}
	for _, raw := range results {
		o, err := col.decode(raw)
		if err != nil {
			return nil, err
		}
		all = append(all, o)
		ids[o.ID] = true
	}
	if len(ids) < len(all) || pages > 1 && total > 0 && total != len(all) {
		return nil, fmt.Errorf("listing %s: %w", col.path, errListChanged)
	}
	return all, nil
}

func (col collection[Spec]) get(ctx context.Context, c *client, id string) (*object[Spec], error) {
	body, err := c.get(ctx, "Get"+col.kind, col.path+"/"+id, nil)
	if err != nil {
		return nil, err
	}
	return col.decode(body)
}

func (col collection[Spec]) decode(raw []byte) (*object[Spec], error) {
	o := &object[Spec]{}
	if err := errors.Join(json.Unmarshal(raw, &o.meta), json.Unmarshal(raw, &o.spec), json.Unmarshal(raw, &o.fields)); err != nil || o.ID == "" {
		return nil, fmt.Errorf("NSX gave a garbled object of %s", col.path)
	}
	return o, nil
}
