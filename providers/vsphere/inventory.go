package vsphere

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// inventory is what one read showed: some VMs by handle, the objects above
// them, and every datacenter.
type inventory struct {
	vms      map[string]*vm
	entities map[moref]entity
}

type entity struct {
	name   string
	parent moref
}

func (inv inventory) add(object types.ObjectContent) {
	if object.Obj.Type == vmType {
		inv.vms[object.Obj.Value] = newVM(object)
		return
	}
	inv.entities[plain(object.Obj)] = entity{name: property[string](object, "name"), parent: property[moref](object, "parent")}
}

// plain drops the server GUID, which a reference has in some answers only.
func plain(ref moref) moref { return moref{Type: ref.Type, Value: ref.Value} }

// chain returns an object and its ancestors, nearest first.
func (inv inventory) chain(ref moref) []moref {
	var chain []moref
	for ref = plain(ref); ref.Value != "" && !slices.Contains(chain, ref); ref = plain(inv.entities[ref].parent) {
		chain = append(chain, ref)
	}
	return chain
}

// datacenterOf returns the zero reference if the user cannot see that far up.
func (inv inventory) datacenterOf(m *vm) moref {
	chain := inv.chain(m.parent)
	if i := slices.IndexFunc(chain, isDatacenter); i >= 0 {
		return chain[i]
	}
	return moref{}
}

func isDatacenter(ref moref) bool { return ref.Type == "Datacenter" }

// datacenters resolves the configured names, paths and references; none means
// all. An error means that a VM which was not seen may exist all the same, and
// comes with the datacenters that did resolve.
func (inv inventory) datacenters(configured []string) (map[moref]bool, error) {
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
func (inv inventory) isNamed(datacenter moref, text string) bool {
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
