package vcenter

import (
	"path"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// Objects are put straight into the registry: the simulator's own way, a task
// and a directory for each, takes minutes for a large inventory.

// put registers an entity, and lists it in its parent if that is a folder.
func (s *Server) put(entity mo.Entity, name string, parent types.ManagedObjectReference) types.ManagedObjectReference {
	e := s.registry.NewEntity(entity).Entity()
	e.Name, e.Parent = name, &parent
	if folder := s.folder(parent); folder != nil {
		folder.ChildEntity = append(folder.ChildEntity, e.Self)
	}
	s.registry.Put(entity)
	return e.Self
}

func (s *Server) folder(ref types.ManagedObjectReference) *simulator.Folder {
	folder, _ := s.registry.Get(ref).(*simulator.Folder)
	return folder
}

// datacenter returns the datacenter at an inventory path, made if need be.
func (s *Server) datacenter(inventoryPath string) *mo.Datacenter {
	key := "datacenter " + inventoryPath
	if ref, ok := s.places[key]; ok {
		return s.registry.Get(ref).(*mo.Datacenter)
	}
	dc := &mo.Datacenter{}
	s.places[key] = s.put(dc, path.Base(inventoryPath), s.topFolder(path.Dir(inventoryPath)))
	dc.VmFolder = s.put(&simulator.Folder{}, "vm", dc.Self)
	dc.HostFolder = s.put(&simulator.Folder{}, "host", dc.Self)
	return dc
}

// topFolder returns a folder above the datacenters, made if need be.
func (s *Server) topFolder(inventoryPath string) types.ManagedObjectReference {
	if inventoryPath == "." || inventoryPath == "/" {
		return s.content.RootFolder
	}
	key := "folder " + inventoryPath
	if _, ok := s.places[key]; !ok {
		s.places[key] = s.put(&simulator.Folder{}, path.Base(inventoryPath), s.topFolder(path.Dir(inventoryPath)))
	}
	return s.places[key]
}

// cluster returns the one-host cluster that carries a VM's zone and region.
func (s *Server) cluster(vm VM) (*mo.ClusterComputeResource, error) {
	key := path.Join("cluster", vm.Datacenter, vm.Region, vm.Zone)
	if ref, ok := s.places[key]; ok {
		return s.registry.Get(ref).(*mo.ClusterComputeResource), nil
	}
	cluster := &mo.ClusterComputeResource{}
	cluster.ResourcePool = &types.ManagedObjectReference{} // Open views follow it at once.
	s.places[key] = s.put(cluster, "cluster-"+vm.Zone, s.datacenter(vm.Datacenter).HostFolder)
	*cluster.ResourcePool = s.put(&mo.ResourcePool{}, "Resources", cluster.Self)
	cluster.Host = append(cluster.Host, s.put(&mo.HostSystem{}, "esx-"+vm.Zone, cluster.Self))
	if vm.Zone == "" {
		return cluster, nil
	}
	if err := s.tags.attach(cluster.Self, ZoneCategory, vm.Zone); err != nil {
		return nil, err
	}
	return cluster, s.tags.attach(cluster.Self, RegionCategory, vm.Region)
}

// DatacenterRef returns the reference of the datacenter at an inventory path,
// such as "Datacenter:datacenter-2". It makes the datacenter if need be.
func (s *Server) DatacenterRef(inventoryPath string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.datacenter(inventoryPath).Self.String()
}
