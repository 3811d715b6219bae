package vcenter

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
)

// DatacenterOf returns a VM's datacenter, or the zero reference if the user cannot see that far up.
func (inv Inventory) DatacenterOf(vm *VM) types.ManagedObjectReference {
	chain := inv.chain(vm.parent)
	if i := slices.IndexFunc(chain, isDatacenter); i >= 0 {
		return chain[i]
	}
	return moref{}
}

func isDatacenter(ref moref) bool { return ref.Type == "Datacenter" }

// Datacenters resolves the configured items. None means all. Each item is one or more
// names, paths, references or globs, separated by commas.
//
// After an error, a VM that was not found may still exist. The datacenters that did
// resolve are returned even then.
func (inv Inventory) Datacenters(items []string) (map[types.ManagedObjectReference]bool, error) {
	names := inv.datacenterNames()
	resolved := map[moref]bool{}
	var missing []string
	for _, item := range items {
		for _, name := range names.split(item) {
			refs := names.find(name)
			if len(refs) == 0 {
				missing = append(missing, name)
			}
			for _, ref := range refs {
				resolved[ref] = true
			}
		}
	}
	for ref := range inv.entities {
		if len(items) == 0 && isDatacenter(ref) {
			resolved[ref] = true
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

// datacenterNames maps every reference, name and inventory path to the datacenters that have it.
type datacenterNames map[string][]moref

func (inv Inventory) datacenterNames() datacenterNames {
	names := datacenterNames{}
	for datacenter, e := range inv.entities {
		if !isDatacenter(datacenter) {
			continue
		}
		chain := inv.chain(datacenter)
		fullPath := ""
		for _, ref := range chain[:max(1, len(chain)-1)] { // The root folder is no part of a path.
			fullPath = "/" + inv.entities[ref].name + fullPath
		}
		unescaped, _ := url.PathUnescape(e.name) // vCenter escapes "%", "/" and "\" in names.
		for _, name := range []string{datacenter.String(), datacenter.Value, e.name, unescaped, fullPath, fullPath[1:]} {
			names[name] = append(names[name], datacenter)
		}
	}
	delete(names, "")
	return names
}

// split cuts an item at its commas, except those that are part of a datacenter's name.
func (names datacenterNames) split(item string) []string {
	mostParts := 1
	for name := range names {
		mostParts = max(mostParts, strings.Count(name, ",")+1)
	}
	var result []string
	parts := strings.Split(item, ",")
	for len(parts) > 0 {
		n := min(mostParts, len(parts))
		for n > 1 && names[cleanName(parts[:n])] == nil {
			n--
		}
		if name := cleanName(parts[:n]); name != "" {
			result = append(result, name)
		}
		parts = parts[n:]
	}
	return result
}

func cleanName(parts []string) string {
	name := strings.TrimSpace(strings.Join(parts, ","))
	return strings.TrimSuffix(strings.TrimPrefix(name, "./"), "/")
}

// find takes name as a glob only if no datacenter has exactly that name.
func (names datacenterNames) find(name string) []moref {
	if exact := names[name]; exact != nil {
		return exact
	}
	var refs []moref
	for known, datacenters := range names {
		for _, ref := range datacenters {
			// Every reference begins with "datacenter", which a glob such as "d*" does not mean.
			isReference := known == ref.Value || known == ref.String()
			if matches, _ := path.Match(name, known); matches && !isReference {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
