package vcenter

import (
	"context"
	"slices"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
)

const (
	vmType = "VirtualMachine"

	// pageSize bounds the objects in one answer, and so the memory that it takes.
	pageSize = 2000
)

func vmRef(handle string) moref { return moref{Type: vmType, Value: handle} }

// retrieve passes each object that spec selects to visit, a page at a time.
func (s *Session) retrieve(ctx context.Context, spec types.PropertyFilterSpec, visit func(types.ObjectContent)) error {
	return s.retrieveWhile(ctx, spec, pageSize, func(object types.ObjectContent) bool {
		visit(object)
		return true
	})
}

// retrieveWhile is retrieve, but stops once visit returns false.
func (s *Session) retrieveWhile(ctx context.Context, spec types.PropertyFilterSpec, perPage int32, visit func(types.ObjectContent) bool) error {
	collector := s.content.PropertyCollector
	first, err := methods.RetrievePropertiesEx(ctx, s.soap, &types.RetrievePropertiesEx{
		This:    collector,
		SpecSet: []types.PropertyFilterSpec{spec},
		Options: types.RetrieveOptions{MaxObjects: perPage},
	})
	if err != nil || first.Returnval == nil {
		return err
	}
	page := first.Returnval
	// vCenter keeps the pages that were not read, until it is told to drop them.
	defer s.cleanUp(ctx, func(ctx context.Context) {
		if page.Token != "" {
			_, _ = methods.CancelRetrievePropertiesEx(ctx, s.soap, &types.CancelRetrievePropertiesEx{This: collector, Token: page.Token})
		}
	})
	for {
		for _, object := range page.Objects {
			// After its session has ended, a read can succeed with nothing in it.
			if slices.ContainsFunc(object.MissingSet, notAuthenticated) {
				return errSessionLost
			}
			if !visit(object) {
				return nil
			}
		}
		if page.Token == "" {
			return nil
		}
		next, err := methods.ContinueRetrievePropertiesEx(ctx, s.soap, &types.ContinueRetrievePropertiesEx{This: collector, Token: page.Token})
		if err != nil {
			return err
		}
		page = &next.Returnval
	}
}

// withCollector runs f with a property collector of its own, as each can have only one waiter.
func (s *Session) withCollector(ctx context.Context, f func(collector moref) error) error {
	created, err := methods.CreatePropertyCollector(ctx, s.soap, &types.CreatePropertyCollector{This: s.content.PropertyCollector})
	if err != nil {
		return err
	}
	defer s.cleanUp(ctx, func(ctx context.Context) {
		_, _ = methods.DestroyPropertyCollector(ctx, s.soap, &types.DestroyPropertyCollector{This: created.Returnval})
	})
	return f(created.Returnval)
}

// cleanUp frees something on the server, even if ctx has ended. A failure needs
// no handling, as the server frees it anyway when the session ends.
func (s *Session) cleanUp(ctx context.Context, free func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.client.timeouts.Cleanup)
	defer cancel()
	free(ctx)
}

func notAuthenticated(missing types.MissingProperty) bool {
	_, is := missing.Fault.Fault.(*types.NotAuthenticated)
	return is
}

func notFound(err error) bool { return fault.Is(err, &types.ManagedObjectNotFound{}) }

// property returns an object's value at path, or else the zero value.
func property[T any](object types.ObjectContent, path string) T {
	for _, each := range object.PropSet {
		if value, ok := each.Val.(T); ok && each.Name == path {
			return value
		}
	}
	var zero T
	return zero
}
