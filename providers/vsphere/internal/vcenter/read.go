package vcenter

import (
	"context"
	"slices"

	"github.com/vmware/govmomi/vim25/types"
)

// vmsPerRead bounds the size of one request.
const vmsPerRead = 1000

// Read fetches the VMs, the objects above them and all datacenters, in one call
// for each thousand VMs. It leaves out the VMs that do not exist, and brings the
// index up to date. forZones adds the hosts and resource pools.
func (s *Session) Read(ctx context.Context, handles []string, forZones bool) (Inventory, error) {
	inventory := newInventory()
	batches := slices.Collect(slices.Chunk(slices.Compact(slices.Sorted(slices.Values(handles))), vmsPerRead))
	if len(batches) == 0 {
		batches = append(batches, nil)
	}
	for _, batch := range batches {
		// The root folder always exists, so an answer without it shows nothing.
		answered := false
		err := s.retrieve(ctx, readSpec(s.content.RootFolder, batch, forZones), func(object types.ObjectContent) {
			answered = answered || object.Obj.Value == s.content.RootFolder.Value
			inventory.add(object)
		})
		if err != nil {
			return Inventory{}, err
		}
		if !answered {
			return Inventory{}, errEmptyAnswer
		}
	}
	for _, handle := range handles {
		if vm, exists := inventory.VMs[handle]; exists {
			s.client.Index.put(handle, vm.UUID)
		} else {
			s.client.Index.remove(handle)
		}
	}
	return inventory, nil
}

func readSpec(root moref, handles []string, forZones bool) types.PropertyFilterSpec {
	// A step's name is valid in the whole spec, so only the root's entry defines the steps.
	steps := []types.BaseSelectionSpec{
		stepDown(),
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

// stepDown leads from the root folder to every datacenter.
func stepDown() types.BaseSelectionSpec { return step("down", "Folder", "childEntity", "down") }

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
