package vcenter

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/klog/v2"
)

// callsOfAFilter is what it costs to ask about any number of VMs with a filter.
const callsOfAFilter = 4

// ConfirmDestroyed asks about each handle that a read left out. Its error is nil if
// vCenter answers ManagedObjectNotFound for that very VM.
func (s *Session) ConfirmDestroyed(ctx context.Context, handles []string) (map[string]error, error) {
	if unconfirmed := s.unconfirmed(handles); len(unconfirmed) > callsOfAFilter {
		for batch := range slices.Chunk(unconfirmed, vmsPerRead) {
			err := s.withCollector(ctx, func(collector moref) error { return s.confirmTogether(ctx, collector, batch) })
			if err != nil {
				klog.FromContext(ctx).V(2).Info("Asking about each missing VM by itself", "vcenter", s.client.Name, "err", err)
				break
			}
		}
	}
	var mu sync.Mutex
	results := map[string]error{}
	err := concurrently(ctx, s.unconfirmed(handles), func(ctx context.Context, handle string) error {
		err := s.confirmAlone(ctx, handle)
		mu.Lock()
		defer mu.Unlock()
		results[handle] = err
		return nil
	})
	return results, err
}

func (s *Session) unconfirmed(handles []string) []string {
	return slices.DeleteFunc(slices.Clone(handles), func(handle string) bool {
		_, destroyed := s.destroyed.Get(handle)
		return destroyed
	})
}

// confirmTogether notes the VMs that are destroyed. It needs a filter, because only
// a filter's first update has a fault for each missing object. A read fails at the first.
func (s *Session) confirmTogether(ctx context.Context, collector moref, handles []string) error {
	spec := nameSpec(handles...)
	spec.ReportMissingObjectsInResults = new(true)
	if _, err := methods.CreateFilter(ctx, s.soap, &types.CreateFilter{This: collector, Spec: spec}); err != nil {
		return err
	}
	answer, err := methods.WaitForUpdatesEx(ctx, s.soap, &types.WaitForUpdatesEx{This: collector, Options: &types.WaitOptions{MaxWaitSeconds: new(int32(0))}})
	if err != nil || answer.Returnval == nil {
		return err
	}
	for _, filter := range answer.Returnval.FilterSet {
		for _, missing := range filter.MissingSet {
			if _, gone := missing.Fault.Fault.(*types.ManagedObjectNotFound); gone {
				s.destroyed.Add(missing.Obj.Value, nil)
			}
		}
	}
	return nil
}

func (s *Session) confirmAlone(ctx context.Context, handle string) error {
	err := s.retrieve(ctx, nameSpec(handle), func(types.ObjectContent) {})
	switch {
	case notFound(err):
		s.destroyed.Add(handle, nil)
		return nil
	case err == nil:
		return fmt.Errorf("VM %s cannot be read, but still exists", handle)
	}
	return fmt.Errorf("look for VM %s: %w", handle, err)
}

// nameSpec selects the names of VMs.
func nameSpec(handles ...string) types.PropertyFilterSpec {
	spec := types.PropertyFilterSpec{PropSet: []types.PropertySpec{{Type: vmType, PathSet: []string{"name"}}}}
	for _, handle := range handles {
		spec.ObjectSet = append(spec.ObjectSet, types.ObjectSpec{Obj: vmRef(handle)})
	}
	return spec
}
