package vsphere

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/internal/panics"
)

// leads are the handles of the VMs that may be each target's.
type leads map[target][]string

// search asks vCenter which VMs match the targets. The leads are not fresh, and
// prove no miss, if another lookup has just built the index and they come from that.
func (s *session) search(ctx context.Context, targets []target) (found leads, fresh bool, err error) {
	v := s.vcenter
	// One call for each target is cheaper than a listing while they are few,
	// and the larger the inventory, the longer that holds.
	if len(targets) <= 8+v.index.size()/500 {
		found, err = s.findEach(ctx, targets)
		return found, true, err
	}
	wasCurrent := v.index.current()
	if err := v.listing.take(ctx); err != nil {
		return nil, false, err
	}
	defer v.listing.release()
	if !wasCurrent && v.index.current() {
		return v.indexed(targets), false, nil
	}
	found, err = s.listAll(ctx, targets)
	return found, true, err
}

func (v *vcenter) indexed(targets []target) leads {
	found := leads{}
	for _, t := range targets {
		found[t] = v.index.handles(t.id)
	}
	return found
}

func (s *session) findEach(ctx context.Context, targets []target) (leads, error) {
	var mu sync.Mutex
	found := leads{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentCalls)
	find := func(t target, ask func() ([]moref, error)) {
		group.Go(func() error {
			return panics.Recover(func() error {
				refs, err := ask()
				mu.Lock()
				defer mu.Unlock()
				for _, ref := range refs {
					found[t] = append(found[t], ref.Value)
				}
				return err
			})
		})
	}
	for _, t := range targets {
		if t.hostName != "" {
			find(t, func() ([]moref, error) { return s.findByHostName(ctx, t.hostName) })
		} else if !t.id.isZero() {
			find(t, func() ([]moref, error) { return s.findByUUID(ctx, t.id) })
			find(t, func() ([]moref, error) { return s.findByUUID(ctx, t.id.swapped()) })
		}
	}
	return found, group.Wait()
}

func (s *session) findByUUID(ctx context.Context, id uuid) ([]moref, error) {
	answer, err := methods.FindAllByUuid(ctx, s.soap, &types.FindAllByUuid{This: *s.content.SearchIndex, Uuid: id.String(), VmSearch: true})
	if err != nil {
		return nil, err
	}
	return answer.Returnval, nil
}

func (s *session) findByHostName(ctx context.Context, name string) ([]moref, error) {
	answer, err := methods.FindAllByDnsName(ctx, s.soap, &types.FindAllByDnsName{This: *s.content.SearchIndex, DnsName: name, VmSearch: true})
	if err != nil {
		return nil, err
	}
	return answer.Returnval, nil
}

// listAll reads the UUID of every VM, which also renews the index.
func (s *session) listAll(ctx context.Context, targets []target) (leads, error) {
	v := s.vcenter
	view, err := s.view.get(ctx, v.limits.call, func(ctx context.Context, _ *moref) (*moref, error) { return s.createView(ctx) })
	if err != nil {
		return nil, err
	}
	paths, found := []string{pathUUID}, leads{}
	if slices.ContainsFunc(targets, func(t target) bool { return t.hostName != "" }) {
		paths = append(paths, pathHostName)
	}
	for _, t := range targets {
		found[t] = nil
	}
	finish := v.index.beginPass()
	err = s.retrieve(ctx, viewSpec(*view, paths...), func(object types.ObjectContent) {
		id := parseUUID(property[string](object, pathUUID))
		v.index.put(object.Obj.Value, id)
		for _, t := range []target{{id: id.key()}, {hostName: strings.ToLower(property[string](object, pathHostName))}} {
			if handles, wanted := found[t]; wanted && t != (target{}) {
				found[t] = append(handles, object.Obj.Value)
			}
		}
	})
	if notFound(err) {
		return nil, fmt.Errorf("%w: its view is gone", errSessionLost)
	} else if err != nil {
		return nil, err
	}
	finish()
	return found, nil
}

// confirmDestroyed has vCenter say of a handle that a read left out that it does
// not exist. A batch cannot show that, as its fault names one object only.
func (s *session) confirmDestroyed(ctx context.Context, handle string) error {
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
