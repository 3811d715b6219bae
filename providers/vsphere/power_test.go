package vsphere

import (
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestOnlyAVMThatItsHostShowsAsOffIsPoweredOff(t *testing.T) {
	server := sim.NewForTest(t)
	r := newRig(t, sim.Config(server))
	vm := create(t, server, sim.VM{})
	for _, c := range []struct {
		power      types.VirtualMachinePowerState
		connection types.VirtualMachineConnectionState
		want       bool
	}{
		{types.VirtualMachinePowerStatePoweredOff, types.VirtualMachineConnectionStateConnected, true},
		{types.VirtualMachinePowerStateSuspended, types.VirtualMachineConnectionStateConnected, false},
		{types.VirtualMachinePowerStatePoweredOff, types.VirtualMachineConnectionStateDisconnected, false},
	} {
		check(t, server.SetRuntime(vm, c.power, c.connection))
		if got := r.lookup(recorded(server, vm))[0]; got.Machine.PoweredOff != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
