package azure

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/nodeip"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// groupLabel is how a kubelet says that its VM is in another resource group than the configured one.
const groupLabel = "kubernetes.azure.com/resource-group"

// claim returns the key of the VM of a Node without a providerID. A VM's vmId is its guest's
// system UUID. Failing that, the VM needs the Node's name, and nothing must contradict it.
func (l *lookup) claim(ctx context.Context, node *v1.Node) (string, error) {
	indexes, err := l.indexesFor(node)
	if err != nil {
		return "", err
	}
	uuid := smbios.ParseUUID(node.Status.NodeInfo.SystemUUID)
	host, _, _ := strings.Cut(node.Name, ".")
	candidates := map[string]virtualMachine{}
	for _, index := range indexes {
		if key, found := index.byUUID[uuid.Canonical()]; found && !uuid.IsZero() {
			return key, nil
		}
		for _, vm := range slices.Concat(index.byName[node.Name], index.byName[host]) {
			candidates[vm.key()] = vm
		}
	}
	var named []string
	for key, vm := range candidates {
		fits, err := l.fitsByName(ctx, node, vm)
		if err != nil {
			return "", err
		}
		if fits {
			named = append(named, key)
		}
	}
	switch len(named) {
	case 0:
		return "", errNoMatch
	case 1:
		return named[0], nil
	}
	slices.Sort(named)
	return "", fmt.Errorf("%w: %s", providers.ErrAmbiguous, strings.Join(named, ", "))
}

// fitsByName is for a VM that has the Node's name but not its system UUID.
func (l *lookup) fitsByName(ctx context.Context, node *v1.Node, vm virtualMachine) (bool, error) {
	reported := nodeip.Reported(node)
	if len(reported) == 0 {
		return smbios.ParseUUID(node.Status.NodeInfo.SystemUUID).IsZero(), nil
	}
	configurations, err := l.configurations(ctx, vm.Properties.NetworkProfile.NetworkInterfaces)
	return slices.ContainsFunc(configurations, func(c ipConfiguration) bool { return slices.Contains(reported, c.address()) }), err
}

// indexesFor returns those of the Node's resource group. Of the uniform
// scale sets it reads only those whose VMs are named like the Node.
func (l *lookup) indexesFor(node *v1.Node) ([]index, error) {
	group := l.group
	if labelled := node.Labels[groupLabel]; validName().MatchString(labelled) {
		group = labelled
	}
	compute := strings.ToLower(groupID(l.subscription, group) + computePath)
	sets, err := l.setsIn(compute + "virtualmachinescalesets")
	if err != nil {
		return nil, err
	}
	collections := []string{compute + "virtualmachines"}
	for id, set := range sets {
		prefix := strings.ToLower(set.Properties.VirtualMachineProfile.OSProfile.ComputerNamePrefix)
		if !strings.EqualFold(set.Properties.OrchestrationMode, "Flexible") && strings.HasPrefix(node.Name, prefix) {
			collections = append(collections, id+"/virtualmachines")
		}
	}
	var indexes []index
	for _, collection := range collections {
		i, err := l.indexOf(collection)
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, i)
	}
	return indexes, nil
}

// index has the live VMs of a collection, by what a kubelet reports of them.
type index struct {
	byUUID map[smbios.UUID]string
	// byName has each under its resource name and its computer name, in lower case.
	byName map[string][]virtualMachine
}

func (l *lookup) readIndex(collection string) (index, error) {
	machines, err := l.machinesIn(collection)
	i := index{byUUID: map[smbios.UUID]string{}, byName: map[string][]virtualMachine{}}
	for key, vm := range machines {
		if isDeleting(vm) {
			continue
		}
		i.byUUID[smbios.ParseUUID(vm.Properties.VMID).Canonical()] = key
		names := []string{strings.ToLower(vm.Properties.OSProfile.ComputerName)}
		if !inUniformSet(key) {
			names = append(names, path.Base(key))
		}
		for _, name := range names {
			i.byName[name] = append(i.byName[name], vm)
		}
	}
	return i, err
}
