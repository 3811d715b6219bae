package vcenter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// SearchKey is what a VM is searched by: a canonical UUID, or else a guest host
// name in lower case. The zero key finds no VM.
type SearchKey struct {
	UUID     smbios.UUID
	HostName string
}

// Candidates are the handles of the VMs that may match each key.
type Candidates map[SearchKey][]string

// Search asks vCenter which VMs match the keys. fresh is false if the candidates
// come from a listing that another caller has just made. They then cannot prove
// that a VM is missing.
func (s *Session) Search(ctx context.Context, keys []SearchKey) (found Candidates, fresh bool, err error) {
	c := s.client
	// A call for each key is cheaper than a listing while the keys are few. The
	// larger the inventory, the more keys that holds for.
	if len(keys) <= 8+c.Index.Len()/500 {
		found, err = s.findEach(ctx, keys)
		return found, true, err
	}
	wasCurrent := c.Index.Current()
	unlock := c.listing.Lock(ctx)
	defer unlock()
	if !wasCurrent && c.Index.Current() {
		found = Candidates{}
		for _, key := range keys {
			found[key] = c.Index.Handles(key.UUID)
		}
		return found, false, nil
	}
	err = s.withView(ctx, func(view moref) (err error) {
		found, err = s.listAll(ctx, view, keys)
		return err
	})
	return found, true, err
}

func (s *Session) findEach(ctx context.Context, keys []SearchKey) (Candidates, error) {
	type search struct {
		key      SearchKey
		spelling smbios.UUID
	}
	var searches []search
	for _, key := range keys {
		if key.HostName != "" {
			searches = append(searches, search{key: key})
		} else if !key.UUID.IsZero() {
			searches = append(searches, search{key, key.UUID}, search{key, key.UUID.Swapped()})
		}
	}
	var mu sync.Mutex
	found := Candidates{}
	err := concurrently(ctx, searches, func(ctx context.Context, each search) error {
		refs, err := s.find(ctx, each.spelling, each.key.HostName)
		mu.Lock()
		defer mu.Unlock()
		for _, ref := range refs {
			found[each.key] = append(found[each.key], ref.Value)
		}
		return err
	})
	return found, err
}

// find searches by host name if one is given, and otherwise for one byte order of a UUID.
func (s *Session) find(ctx context.Context, id smbios.UUID, hostName string) ([]moref, error) {
	if hostName != "" {
		answer, err := methods.FindAllByDnsName(ctx, s.soap, &types.FindAllByDnsName{This: *s.content.SearchIndex, DnsName: hostName, VmSearch: true})
		if err != nil {
			return nil, err
		}
		return answer.Returnval, nil
	}
	answer, err := methods.FindAllByUuid(ctx, s.soap, &types.FindAllByUuid{This: *s.content.SearchIndex, Uuid: id.String(), VmSearch: true})
	if err != nil {
		return nil, err
	}
	return answer.Returnval, nil
}

// listAll reads the UUID of every VM, which also renews the index.
func (s *Session) listAll(ctx context.Context, view moref, keys []SearchKey) (Candidates, error) {
	index := s.client.Index
	paths := []string{pathUUID}
	if slices.ContainsFunc(keys, func(key SearchKey) bool { return key.HostName != "" }) {
		paths = append(paths, pathHostName)
	}
	found := Candidates{}
	for _, key := range keys {
		found[key] = nil
	}
	finish := index.beginListing()
	err := s.retrieve(ctx, viewSpec(view, paths...), func(object types.ObjectContent) {
		id := smbios.ParseUUID(property[string](object, pathUUID))
		index.put(object.Obj.Value, id)
		for _, key := range []SearchKey{{UUID: id.Canonical()}, {HostName: strings.ToLower(property[string](object, pathHostName))}} {
			if handles, wanted := found[key]; wanted && key != (SearchKey{}) {
				found[key] = append(handles, object.Obj.Value)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	finish()
	return found, nil
}

// ConfirmDestroyed asks about each handle that a Read left out. Its error is nil if
// vCenter says that the VM does not exist. Each takes a call of its own, because a
// fault names only one object.
func (s *Session) ConfirmDestroyed(ctx context.Context, handles []string) (map[string]error, error) {
	var mu sync.Mutex
	results := map[string]error{}
	err := concurrently(ctx, handles, func(ctx context.Context, handle string) error {
		err := s.confirmDestroyed(ctx, handle)
		mu.Lock()
		defer mu.Unlock()
		results[handle] = err
		return nil
	})
	return results, err
}

func (s *Session) confirmDestroyed(ctx context.Context, handle string) error {
	if _, known := s.destroyed.Get(handle); known {
		return nil
	}
	spec := types.PropertyFilterSpec{
		ObjectSet: []types.ObjectSpec{{Obj: vmRef(handle)}},
		PropSet:   []types.PropertySpec{{Type: vmType, PathSet: []string{"name"}}},
	}
	err := s.retrieve(ctx, spec, func(types.ObjectContent) {})
	switch {
	case notFound(err):
		s.destroyed.Add(handle, nil)
		return nil
	case err == nil:
		return fmt.Errorf("VM %s cannot be read, but still exists", handle)
	}
	return fmt.Errorf("look for VM %s: %w", handle, err)
}
