package vsphere

import (
	"context"
	"slices"

	"github.com/vmware/govmomi/vim25/types"
)

// vmsPerRead bounds the size of one request.
const vmsPerRead = 1000

// read fetches, in one call for each thousand VMs, the VMs, the objects above
// them, and the datacenters. It leaves out the VMs that do not exist. Hosts and
// resource pools matter only to zones.
func (s *session) read(ctx context.Context, handles []string, forZones bool) (inventory, error) {
	seen := inventory{vms: map[string]*vm{}, entities: map[moref]entity{}}
	batches := slices.Collect(slices.Chunk(slices.Compact(slices.Sorted(slices.Values(handles))), vmsPerRead))
	if len(batches) == 0 {
		batches = append(batches, nil)
	}
	for _, batch := range batches {
		// The root folder always exists, so an answer without it shows nothing.
		answered := false
		err := s.retrieve(ctx, readSpec(s.content.RootFolder, batch, forZones), func(object types.ObjectContent) {
			answered = answered || object.Obj.Value == s.content.RootFolder.Value
			seen.add(object)
		})
		if err != nil {
			return inventory{}, err
		} else if !answered {
			return inventory{}, errEmptyAnswer
		}
	}
	return seen, nil
}

func readSpec(root moref, handles []string, forZones bool) types.PropertyFilterSpec {
	// A name holds for the whole spec, so the root defines the steps for all.
	steps := []types.BaseSelectionSpec{
		step("down", "Folder", "childEntity", "down"),
		step("up", "ManagedEntity", "parent", "up"),
		step("vApp", vmType, "parentVApp", "up"),
		step("host", vmType, "runtime.host", "up"),
		step("pool", vmType, "resourcePool", "up"),
	}
	fromVM := named("up", "vApp")
	if forZones {
		fromVM = named("up", "vApp", "host", "pool")
	}
	objects := []types.ObjectSpec{{Obj: root, SelectSet: steps}}
	for _, handle := range handles {
		objects = append(objects, types.ObjectSpec{Obj: vmRef(handle), SelectSet: fromVM})
	}
	return types.PropertyFilterSpec{
		ObjectSet: objects,
		PropSet: []types.PropertySpec{
			{Type: "ManagedEntity", PathSet: []string{"name", "parent"}},
			{Type: vmType, PathSet: vmPaths()},
		},
		ReportMissingObjectsInResults: new(true),
	}
}

func step(name, from, path, next string) types.BaseSelectionSpec {
	return &types.TraversalSpec{SelectionSpec: types.SelectionSpec{Name: name}, Type: from, Path: path, SelectSet: named(next)}
}

func named(names ...string) []types.BaseSelectionSpec {
	var specs []types.BaseSelectionSpec
	for _, name := range names {
		specs = append(specs, &types.SelectionSpec{Name: name})
	}
	return specs
}
