package vcenter

import (
	"context"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
)

// withView runs f with a view of every VM that the user can see. It is not limited
// to the configured datacenters, because a VM that has left them is not gone.
func (s *Session) withView(ctx context.Context, f func(view moref) error) error {
	created, err := methods.CreateContainerView(ctx, s.soap, &types.CreateContainerView{
		This: *s.content.ViewManager, Container: s.content.RootFolder, Type: []string{vmType}, Recursive: true,
	})
	if err != nil {
		return err
	}
	defer s.cleanUp(ctx, func(ctx context.Context) {
		_, _ = methods.DestroyView(ctx, s.soap, &types.DestroyView{This: created.Returnval})
	})
	return f(created.Returnval)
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

// HasVM reports whether the user can see any VM. It fetches only one.
func (s *Session) HasVM(ctx context.Context) (found bool, err error) {
	err = s.withView(ctx, func(view moref) error {
		return s.retrieveWhile(ctx, viewSpec(view, "name"), 1, func(types.ObjectContent) bool {
			found = true
			return false
		})
	})
	return found, err
}
