package azure

import (
	"context"
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
)

var errNoAddress = errors.New("the VM has no IP address yet")

// addresses returns what cloud-node-manager would: the host name, and then for each IP family
// the first private address of the primary interface, and its public one. Any other
// address of the VM follows only if the Node uses it.
func (l *lookup) addresses(ctx context.Context, query providers.Query, vm virtualMachine) ([]v1.NodeAddress, error) {
	refs := primaryFirst(vm.Properties.NetworkProfile.NetworkInterfaces, func(r interfaceRef) bool { return r.Properties.Primary })
	configurations, err := l.configurations(ctx, refs[:min(1, len(refs))])
	if err != nil {
		return nil, err
	}
	addresses := []v1.NodeAddress{{Type: v1.NodeHostName, Address: query.Node.Name}}
	var listed []netip.Addr
	for _, isOfFamily := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		i := slices.IndexFunc(configurations, func(c ipConfiguration) bool { return isOfFamily(c.address()) })
		if i < 0 {
			continue
		}
		listed = append(listed, configurations[i].address())
		addresses = append(addresses, v1.NodeAddress{Type: v1.NodeInternalIP, Address: configurations[i].address().String()})
		public, err := l.publicAddress(ctx, configurations[i])
		if err != nil {
			return nil, err
		}
		if public.IsValid() {
			listed = append(listed, public)
			addresses = append(addresses, v1.NodeAddress{Type: v1.NodeExternalIP, Address: public.String()})
		}
	}
	if len(listed) == 0 {
		return nil, errNoAddress
	}

	inUse := slices.DeleteFunc(slices.Concat(nodeip.Provided(query.Node), nodeip.InService(query)), func(ip netip.Addr) bool { return slices.Contains(listed, ip) })
	if len(inUse) == 0 {
		return addresses, nil
	}
	others, err := l.configurations(ctx, refs[1:])
	if err != nil {
		return nil, err
	}
	for _, c := range slices.Concat(configurations, others) {
		if slices.Contains(inUse, c.address()) {
			// It goes before the rest, so that it stays the Node's first InternalIP.
			addresses = slices.Insert(addresses, 1, v1.NodeAddress{Type: v1.NodeInternalIP, Address: c.address().String()})
		}
	}
	return addresses, nil
}

func (c ipConfiguration) address() netip.Addr { return nodeip.Parse(c.Properties.PrivateIPAddress) }

// primaryFirst returns a copy.
func primaryFirst[T any](items []T, isPrimary func(T) bool) []T {
	i := slices.IndexFunc(items, isPrimary)
	if i < 0 {
		return items
	}
	return slices.Concat(items[i:i+1], items[:i], items[i+1:])
}

// configurations returns those of the interfaces, with each one's primary first.
func (l *lookup) configurations(ctx context.Context, refs []interfaceRef) ([]ipConfiguration, error) {
	var all []ipConfiguration
	for _, ref := range refs {
		nic, err := networkResource(ctx, l, interfaces, ref.key(), l.interfacesIn)
		if err != nil {
			return nil, err
		}
		all = append(all, primaryFirst(nic.Properties.IPConfigurations, func(c ipConfiguration) bool { return c.Properties.Primary })...)
	}
	return all, nil
}

// publicAddress returns the zero Addr if there is none, as on a deallocated VM.
func (l *lookup) publicAddress(ctx context.Context, c ipConfiguration) (netip.Addr, error) {
	id := c.Properties.PublicIPAddress.key()
	if id == "" {
		return netip.Addr{}, nil
	}
	public, err := networkResource(ctx, l, publicIPs, id, l.publicIPsIn)
	return nodeip.Parse(public.Properties.IPAddress), err
}

func networkKind(k kind, id string) kind {
	if inUniformSet(id) {
		k.version = setNetworkVersion
	}
	return k
}

// networkResource reads an interface or a public address. A uniform scale set lists those of all its VMs.
func networkResource[T identified](ctx context.Context, l *lookup, k kind, id string, listing func(string) (map[string]T, error)) (T, error) {
	if l.useListings {
		collection := path.Dir(id)
		if set, _, nested := strings.Cut(id, "/virtualmachines/"); nested && inUniformSet(id) {
			collection = set + "/" + path.Base(collection)
		}
		all, err := listing(collection)
		if found, listed := all[id]; listed || err != nil {
			return found, err
		}
	}
	return get[T](ctx, l.client, networkKind(k, id), id, nil)
}
