package vcenter

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// Inventory is what one read showed: some VMs by handle, the objects above
// them, and every datacenter.
type Inventory struct {
	VMs      map[string]*VM
	entities map[moref]entity
}

type entity struct {
	name   string
	parent moref
}

func (inv Inventory) add(object types.ObjectContent) {
	if object.Obj.Type == vmType {
		inv.VMs[object.Obj.Value] = newVM(object)
		return
	}
	inv.entities[plain(object.Obj)] = entity{name: property[string](object, "name"), parent: property[moref](object, "parent")}
}

// plain drops the server GUID, which a reference has in some answers only.
func plain(ref moref) moref { return moref{Type: ref.Type, Value: ref.Value} }

// chain returns an object and its ancestors, nearest first.
func (inv Inventory) chain(ref moref) []moref {
	var chain []moref
	for ref = plain(ref); ref.Value != "" && !slices.Contains(chain, ref); ref = plain(inv.entities[ref].parent) {
		chain = append(chain, ref)
	}
	return chain
}

// DatacenterOf returns a VM's datacenter, or the zero reference if the user cannot see that far up.
func (inv Inventory) DatacenterOf(vm *VM) moref {
	chain := inv.chain(vm.parent)
	if i := slices.IndexFunc(chain, isDatacenter); i >= 0 {
		return chain[i]
	}
	return moref{}
}

func isDatacenter(ref moref) bool { return ref.Type == "Datacenter" }

// Datacenters resolves the configured names, paths and references. None means all.
// After an error, a VM that was not found may still exist. The datacenters that did
// resolve are returned even then.
func (inv Inventory) Datacenters(configured []string) (map[moref]bool, error) {
	resolved, missing := map[moref]bool{}, slices.Clone(configured)
	for ref := range inv.entities {
		if !isDatacenter(ref) {
			continue
		}
		names := func(text string) bool { return inv.isNamed(ref, text) }
		if len(configured) == 0 || slices.ContainsFunc(configured, names) {
			resolved[ref] = true
			missing = slices.DeleteFunc(missing, names)
		}
	}
	switch {
	case len(missing) > 0:
		return resolved, fmt.Errorf("datacenter %q does not exist, or the user may not see it", missing[0])
	case len(resolved) == 0:
		return resolved, errors.New("the user may see no datacenter")
	}
	return resolved, nil
}

// isNamed reports whether text is a datacenter's reference, name or inventory path.
func (inv Inventory) isNamed(datacenter moref, text string) bool {
	chain := inv.chain(datacenter)
	path := ""
	for _, ref := range chain[:max(1, len(chain)-1)] { // The root folder is no part of a path.
		path = "/" + inv.entities[ref].name + path
	}
	name := inv.entities[datacenter].name
	unescaped, _ := url.PathUnescape(name) // vCenter escapes "%", "/" and "\" in names.
	text = strings.TrimSuffix(strings.TrimPrefix(text, "./"), "/")
	return text != "" && slices.Contains([]string{datacenter.String(), datacenter.Value, name, unescaped, path, path[1:]}, text)
}
