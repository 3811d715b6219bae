package vcenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// CreateVM adds a VM and returns it with its defaults and Ref filled in.
func (s *Server) CreateVM(vm VM) (VM, error) {
	vms, err := s.CreateVMs(vm)
	if err != nil {
		return VM{}, err
	}
	return vms[0], nil
}

// Seed adds n VMs like the given one, whose Name, if set, becomes a prefix.
func (s *Server) Seed(n int, like VM) ([]VM, error) {
	vms := slices.Repeat([]VM{like}, n)
	for i := range vms {
		if like.Name != "" {
			vms[i].Name = fmt.Sprintf("%s-%d", like.Name, i)
		} else {
			vms[i].Name = fmt.Sprintf("node-%.8s-%d", s.InstanceUUID(), s.serial.Add(1))
		}
	}
	return s.CreateVMs(vms...)
}

// CreateVMs is CreateVM for many, which a watch sees as one change.
func (s *Server) CreateVMs(vms ...VM) (created []VM, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches.batch(s.context(), s.content.RootFolder, func() {
		for _, vm := range vms {
			vm, err = s.create(vm)
			if err != nil {
				return
			}
			created = append(created, vm)
		}
	})
	return created, err
}

func (s *Server) create(vm VM) (VM, error) {
	vm = vm.withDefaults(int(s.serial.Add(1)))
	cluster, err := s.cluster(vm)
	if err != nil {
		return VM{}, err
	}
	object := &mo.VirtualMachine{ResourcePool: cluster.ResourcePool}
	object.Runtime.Host = &cluster.Host[0]
	vm.describe(object)
	vm.Ref = s.put(object, vm.Name, s.datacenter(vm.Datacenter).VmFolder).Value
	s.vms[vm.Ref] = vm
	return vm, nil
}

// VMs returns the VMs that exist, whatever their state, ordered by name.
func (s *Server) VMs() []VM {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.vms), func(a, b VM) int { return cmp.Compare(a.Name, b.Name) })
}

// Update lets edit change what a VM reports. It does not move the VM, so Zone,
// Region and Datacenter have no effect. It undoes MakeInaccessible.
func (s *Server) Update(vm VM, edit func(*VM)) error {
	return s.change(vm, func(object *mo.VirtualMachine) error {
		current := s.vms[vm.Ref]
		edit(&current)
		s.vms[vm.Ref] = current
		s.publish(object, current.describe)
		return nil
	})
}

// PowerOff stops a VM. As in a real vCenter, its guest data goes with it.
func (s *Server) PowerOff(vm VM) error { return s.Update(vm, func(vm *VM) { vm.PoweredOff = true }) }

// PowerOn starts a VM, and its guest reports at once.
func (s *Server) PowerOn(vm VM) error { return s.Update(vm, func(vm *VM) { vm.PoweredOff = false }) }

// MakeInaccessible takes a VM's datastore away: it stays in the inventory, with
// no configuration, and searches miss it.
func (s *Server) MakeInaccessible(vm VM) error {
	return s.change(vm, func(object *mo.VirtualMachine) error {
		s.publish(object, func(object *mo.VirtualMachine) {
			// The simulator's searches would panic on a nil config.
			object.Config, object.Guest = &types.VirtualMachineConfigInfo{}, &types.GuestInfo{}
			object.Summary.Config = types.VirtualMachineConfigSummary{}
			object.Runtime.ConnectionState = types.VirtualMachineConnectionStateInaccessible
		})
		return nil
	})
}

// SetRuntime changes the VM's power state and that of its host's connection, and nothing else.
func (s *Server) SetRuntime(vm VM, power types.VirtualMachinePowerState, connection types.VirtualMachineConnectionState) error {
	return s.change(vm, func(object *mo.VirtualMachine) error {
		s.publish(object, func(object *mo.VirtualMachine) {
			object.Runtime.PowerState = power
			object.Runtime.ConnectionState = connection
			object.Summary.Runtime = object.Runtime
		})
		return nil
	})
}

// Destroy removes a VM for good.
func (s *Server) Destroy(vm VM) error {
	_, err := s.Unregister(vm)
	return err
}

// Unregister removes a VM, which to a client is the same as Destroy. Pass the
// result to CreateVM, here or on another Server, to register it under a new Ref.
func (s *Server) Unregister(vm VM) (last VM, err error) {
	err = s.change(vm, func(object *mo.VirtualMachine) error {
		last = s.vms[vm.Ref]
		delete(s.vms, vm.Ref)
		simulator.RemoveReference(&s.folder(*object.Parent).ChildEntity, object.Self)
		s.registry.Remove(s.context(), object.Self)
		return nil
	})
	return last, err
}

func (s *Server) change(vm VM, apply func(*mo.VirtualMachine) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, ok := s.registry.Get(types.ManagedObjectReference{Type: "VirtualMachine", Value: vm.Ref}).(*mo.VirtualMachine)
	if !ok {
		return fmt.Errorf("VM %s (%q) is not in this vCenter", vm.Name, vm.Ref)
	}
	return apply(object)
}

// publish edits an object and tells the watches, which see no direct write.
func (s *Server) publish(object *mo.VirtualMachine, edit func(*mo.VirtualMachine)) {
	ctx := s.context()
	ctx.WithLock(object, func() {
		edit(object)
		ctx.Update(object, []types.PropertyChange{
			{Name: "config.uuid", Val: object.Config.Uuid},
			{Name: "runtime.powerState", Val: object.Runtime.PowerState},
			{Name: "runtime.connectionState", Val: object.Runtime.ConnectionState},
			{Name: "guest.ipAddress", Val: object.Guest.IpAddress},
		})
	})
}
