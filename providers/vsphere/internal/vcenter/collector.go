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
	collector := s.content.PropertyCollector
	first, err := methods.RetrievePropertiesEx(ctx, s.soap, &types.RetrievePropertiesEx{
		This:    collector,
		SpecSet: []types.PropertyFilterSpec{spec},
		Options: types.RetrieveOptions{MaxObjects: pageSize},
	})
	if err != nil {
		return err
	}
	for page := first.Returnval; page != nil; {
		for _, object := range page.Objects {
			// After its session has ended, a read can succeed with nothing in it.
			if slices.ContainsFunc(object.MissingSet, notAuthenticated) {
				return errSessionLost
			}
			visit(object)
		}
		if page.Token == "" {
			break
		}
		next, err := methods.ContinueRetrievePropertiesEx(ctx, s.soap, &types.ContinueRetrievePropertiesEx{This: collector, Token: page.Token})
		if err != nil {
			s.cleanUp(ctx, func(ctx context.Context) {
				_, _ = methods.CancelRetrievePropertiesEx(ctx, s.soap, &types.CancelRetrievePropertiesEx{This: collector, Token: page.Token})
			})
			return err
		}
		page = &next.Returnval
	}
	return nil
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

// createView returns a view of every VM that the user can see. It is not limited
// to the configured datacenters, because a VM that has left them is not gone.
func (s *Session) createView(ctx context.Context) (*moref, error) {
	created, err := methods.CreateContainerView(ctx, s.soap, &types.CreateContainerView{
		This: *s.content.ViewManager, Container: s.content.RootFolder, Type: []string{vmType}, Recursive: true,
	})
	if err != nil {
		return nil, err
	}
	return &created.Returnval, nil
}

// viewSpec selects properties of every VM in a view.
func viewSpec(view moref, paths ...string) types.PropertyFilterSpec {
	return types.PropertyFilterSpec{
		ObjectSet: []types.ObjectSpec{{
			Obj:       view,
			Skip:      new(true),
			SelectSet: []types.BaseSelectionSpec{&types.TraversalSpec{Type: view.Type, Path: "view"}},
		}},
		PropSet: []types.PropertySpec{{Type: vmType, PathSet: paths}},
	}
}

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
