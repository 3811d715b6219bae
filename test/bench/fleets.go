package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const cloudLatency = 20 * time.Millisecond

// fleet is a simulated cloud whose machines all exist before any CCM starts.
type fleet struct {
	nodes     []cluster.NodeSpec
	config    string
	access    awsaccess.Access
	env       []string
	terminate func(index int) error
	calls     func() int
	close     func()

	// proxy is nil where the simulator counts its own calls.
	proxy *faultproxy.Proxy
}

func (c contender) newFleet(machines int) (*fleet, error) {
	switch c {
	case onVSphere:
		return newVMs(machines)
	case onStatic:
		return newServers(machines)
	case onAzure, stockAzure:
		return newAzureVMs(machines, "")
	case onScaleSet, stockScaleSet:
		return newAzureVMs(machines, "pool")
	case onOCI:
		return newOCIInstances(machines)
	case onGCE, stockGCE:
		return newGCEInstances(machines)
	}
	return newInstances(machines)
}

// newServers lists machines by name, each with a BMC. Their Nodes are never deleted, so terminate is nil.
func newServers(count int) (*fleet, error) {
	dir, err := os.MkdirTemp("", "multiccm-bench-")
	if err != nil {
		return nil, err
	}
	bmc, err := redfishdouble.New(dir)
	if err != nil {
		return nil, err
	}
	f := fleetBehind(bmc.Proxy)
	f.close = func() {
		bmc.Close()
		_ = os.RemoveAll(dir)
	}
	entries := []string{"machines:\n"}
	for i := range count {
		name, system := fmt.Sprint("server-", i), bmc.AddSystem()
		entries = append(entries, fmt.Sprintf("- {name: %s, addresses: [10.0.%d.%d], region: dc1, zone: rack-%d, instanceType: r650, bmc: %s}\n",
			name, i/250, i%250+1, i%3, system.BMC()))
		f.nodes = append(f.nodes, cluster.NodeSpec{Name: name, SystemUUID: system.UUID, Uninitialized: true, RealSize: true})
	}
	f.config = strings.Join(entries, "")
	return f, nil
}

func newInstances(count int) (*fleet, error) {
	server, err := ec2double.Start(ec2double.Options{Latency: cloudLatency, Burst: 100, Refill: 20})
	if err != nil {
		return nil, err
	}
	account := server.Account("111111111111")
	instances := account.LaunchMany(count, ec2double.Instance{})
	f := &fleet{
		config: account.Config(), access: account.Access, close: server.Close,
		terminate: func(i int) error {
			account.SetState(instances[i].ID, ec2double.Terminated)
			return nil
		},
		calls: func() (sum int) {
			for _, n := range server.Calls() {
				sum += n
			}
			return sum
		},
	}
	for _, in := range instances {
		f.nodes = append(f.nodes, cluster.NodeSpec{Name: in.PrivateDNSName, ProviderID: in.ProviderID(), Uninitialized: true, RealSize: true})
	}
	return f, nil
}

func newVMs(count int) (*fleet, error) {
	server, err := vcenter.New()
	if err != nil {
		return nil, err
	}
	wanted := make([]vcenter.VM, count)
	for i := range wanted {
		wanted[i].Name = fmt.Sprint("vm-", i) // Of ten thousand random names, two may be the same.
		wanted[i].Zone = "zone-" + string("abc"[i%3])
	}
	vms, err := server.CreateVMs(wanted...)
	if err != nil {
		server.Close()
		return nil, err
	}
	f := fleetBehind(server.Proxy)
	f.config = vcenter.ConfigWithZones(server)
	f.close = server.Close
	f.terminate = func(i int) error { return server.Destroy(vms[i]) }
	for _, vm := range vms {
		f.nodes = append(f.nodes, cluster.NodeSpec{Name: vm.Name, ProviderID: vm.ProviderID(), SystemUUID: vm.SwappedUUID(), Uninitialized: true, RealSize: true})
	}
	return f, nil
}

func fleetBehind(proxy *faultproxy.Proxy) *fleet {
	proxy.Add(faultproxy.Rule{Fault: faultproxy.Delay(cloudLatency)})
	return &fleet{proxy: proxy, calls: func() int { return proxy.Count() }}
}

func (f *fleet) add(spec cluster.NodeSpec) {
	spec.RealSize = true
	f.nodes = append(f.nodes, spec)
}

// newAzureVMs makes single VMs if set is empty.
func newAzureVMs(count int, set string) (*fleet, error) {
	server, err := armdouble.New()
	if err != nil {
		return nil, err
	}
	f := fleetBehind(server.Proxy)
	f.config = server.Config(map[bool]string{true: `"vmType":"standard"`, false: `"vmType":"vmss"`}[set == ""])
	f.env = server.Env()
	f.close = server.Close
	for i := range count {
		f.add(server.AddVM(armdouble.VM{Set: set, Zone: string("123"[i%3])}).NodeSpec())
	}
	return f, nil
}

func newGCEInstances(count int) (*fleet, error) {
	server, err := gcedouble.New()
	if err != nil {
		return nil, err
	}
	server.LiftReadQuota() // The stock provider would spend minutes waiting for it.
	f := fleetBehind(server.Proxy)
	f.config = server.Config()
	f.env = server.Env()
	f.close = server.Close
	for range count {
		f.add(server.AddInstance(gcedouble.Instance{}).NodeSpec())
	}
	return f, nil
}

// newOCIInstances keeps the default rate limit. Each Node has its address, and no providerID.
func newOCIInstances(count int) (*fleet, error) {
	server, err := ocidouble.New(100)
	if err != nil {
		return nil, err
	}
	f := fleetBehind(server.Proxy)
	f.config = strings.Replace(server.Config(), "disableRateLimiter: true", "", 1)
	f.close = server.Proxy.Close
	for range count {
		in := server.Launch(ocidouble.Instance{})
		f.add(cluster.NodeSpec{Name: in.Name, Uninitialized: true, Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: in.VNICs[0].PrivateIP}}})
	}
	return f, nil
}
