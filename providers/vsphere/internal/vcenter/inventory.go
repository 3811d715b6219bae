package vcenter

import (
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// Inventory is what one read showed: some VMs by handle, the objects above
// them, and every datacenter.
type Inventory struct {
	VMs      map[string]*VM
	entities map[moref]entity
}

func newInventory() Inventory { return Inventory{VMs: map[string]*VM{}, entities: map[moref]entity{}} }

// entity is a folder, datacenter, cluster, host or resource pool.
type entity struct {
	name   string
	parent moref
	// unreadable is the fault that vCenter gave in place of a property.
	unreadable error
}

func (inv Inventory) add(object types.ObjectContent) {
	if object.Obj.Type == vmType {
		inv.VMs[object.Obj.Value] = newVM(object)
		return
	}
	e := entity{name: property[string](object, "name"), parent: property[moref](object, "parent")}
	for _, missing := range object.MissingSet {
		if missing.Fault.Fault != nil {
			e.unreadable = soap.WrapVimFault(missing.Fault.Fault)
		}
	}
	inv.entities[plain(object.Obj)] = e
}

// plain drops the server GUID, which a reference has in some answers only.
func plain(ref moref) moref { return moref{Type: ref.Type, Value: ref.Value} }

// chain returns an object and its ancestors, nearest first.
func (inv Inventory) chain(ref moref) []moref {
	const usualDepth = 6
	chain := make([]moref, 0, usualDepth)
	for ref = plain(ref); ref.Value != "" && !slices.Contains(chain, ref); ref = plain(inv.entities[ref].parent) {
		chain = append(chain, ref)
	}
	return chain
}

// checkReadable fails if the read did not show an object above a VM in full. Its tags
// and its ancestors are then unknown.
func (inv Inventory) checkReadable(ref moref) error {
	e, shown := inv.entities[ref]
	switch {
	case ref.Type == vmType:
		return nil
	case !shown:
		return fmt.Errorf("vCenter does not show %v; the user needs the right to read it", ref)
	case e.unreadable != nil:
		return fmt.Errorf("%v cannot be read: %w", ref, e.unreadable)
	}
	return nil
}
