package main

import (
	"context"
	"fmt"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// A machine's fate is also its index among its cloud's machines.
const (
	keepsRunning = iota
	getsStopped
	getsDestroyed
	machinesPerCloud
)

// hollowNode belongs to no cloud. It is what the stock vSphere CPI deletes.
const hollowNode = "hollow-node-6bnrf"

// machine is a VM, an instance or a bare-metal server, with what its Node should come to say.
type machine struct {
	node, shard, providerID, systemUUID string
	stop, destroy                       func(context.Context) error
}

func (d *demo) addVM(i int) error {
	vm, err := d.vcenter.CreateVM(vcenter.VM{Name: fmt.Sprintf("vm-%d", i+1), Zone: "rack-1"})
	if err != nil {
		return err
	}
	d.vms = append(d.vms, machine{
		node: vm.HostName, shard: "vsphere", providerID: vm.ProviderID(), systemUUID: vm.UUID,
		stop:    func(context.Context) error { return d.vcenter.PowerOff(vm) },
		destroy: func(context.Context) error { return d.vcenter.Destroy(vm) },
	})
	return nil
}

func (d *demo) addInstance(ctx context.Context) error {
	host, err := d.aws.Launch(ctx, moto.InstanceOptions{})
	if err != nil {
		return err
	}
	d.instances = append(d.instances, machine{
		node: host.PrivateDNSName, shard: "aws", providerID: host.ProviderID(),
		stop:    func(ctx context.Context) error { return d.aws.Stop(ctx, host.ID) },
		destroy: func(ctx context.Context) error { return d.aws.Terminate(ctx, host.ID) },
	})
	return nil
}

func (d *demo) addServer(i int) {
	name, system := fmt.Sprintf("metal-%d", i+1), d.bmc.AddSystem()
	d.serverList += fmt.Sprintf("- {name: %s, addresses: [192.0.2.%d], zone: rack-2, bmc: %s}\n", name, i+11, system.BMC())
	d.servers = append(d.servers, machine{
		node: name, shard: "static", providerID: "static://" + name, systemUUID: system.UUID,
		stop: func(context.Context) error {
			system.SetPower(redfishdouble.Off)
			return nil
		},
	})
}

// withFate returns one machine of each shard. No server gets destroyed.
func (d *demo) withFate(fate int) []machine {
	if fate == getsDestroyed {
		return []machine{d.vms[fate], d.instances[fate]}
	}
	return []machine{d.vms[fate], d.instances[fate], d.servers[fate]}
}

// register does what the machine's kubelet would, with or without --provider-id.
func (d *demo) register(ctx context.Context, m machine, withID bool) error {
	spec := cluster.NodeSpec{Name: m.node, SystemUUID: m.systemUUID, Uninitialized: true}
	if withID {
		spec.ProviderID = m.providerID
	}
	_, err := d.cluster.RegisterNode(ctx, spec)
	return err
}

// silence does what kube-controller-manager would once the machine's kubelet is gone.
func (d *demo) silence(ctx context.Context, m machine) error {
	return d.cluster.SetReady(ctx, m.node, false)
}
