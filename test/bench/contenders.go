package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

const cloudLatency = 20 * time.Millisecond

// contender is who initialises the Nodes. Its name heads a column.
type contender string

const (
	floor     contender = "floor"
	stock     contender = "stock AWS"
	tuned     contender = "tuned AWS"
	onAWS     contender = "multiccm, AWS"
	onVSphere contender = "multiccm, vSphere"
	onStatic  contender = "multiccm, static"

	// asChild is the tuned stock CCM as a shard of no built-in type.
	asChild contender = "tuned AWS as a child"
)

func (c contender) isMulticcm() bool { return strings.HasPrefix(string(c), "multiccm") }

func (c contender) lease() string {
	if c.shard() != "" {
		return "multiccm-" + c.shard()
	}
	return "cloud-controller-manager"
}

func (c contender) shard() string {
	return map[contender]string{onAWS: "aws", onVSphere: "vsphere", onStatic: "static", asChild: "amazon", onAzure: "azure", onScaleSet: "azure", onGCE: "gce"}[c]
}

func tunedFlags() []string {
	return []string{"--concurrent-node-syncs=64", "--concurrent-node-lifecycle-syncs=64", "--kube-api-qps=2000", "--kube-api-burst=2000"}
}

// options gives multiccm nothing but its file.
func (c contender) options(f *fleet, dir string) (ccm.Options, error) {
	path := filepath.Join(dir, "cloud.conf")
	options := ccm.Options{StockAWS: c.shard() == "", Env: append(f.access.Env(), f.env...)}
	switch c {
	case onAWS, onVSphere, onStatic, onAzure, onScaleSet, onGCE:
		options.Args = []string{"--enabled-providers=" + c.shard(), "--provider-config=" + c.shard() + "=" + path}
	case tuned:
		options.Args = tunedFlags()
	case stockAzure, stockScaleSet, stockGCE:
		provider, name := "azure", azureProgram
		if c == stockGCE {
			provider, name = "gce", gceProgram
		}
		program, findErr := process.Find(name)
		port, portErr := process.FreePort()
		if err := errors.Join(findErr, portErr); err != nil {
			return options, err
		}
		options = ccm.Options{Program: program, Env: f.env, Args: []string{
			"--cloud-provider=" + provider, "--cloud-config=" + path, "--controllers=cloud-node", "--concurrent-node-syncs=64", "--kube-api-qps=2000", "--kube-api-burst=2000",
			"--webhook-bind-address=127.0.0.1", fmt.Sprint("--webhook-secure-port=", port),
		}}
	case asChild:
		program, err := process.Find("aws-cloud-controller-manager")
		if err != nil {
			return options, err
		}
		file := filepath.Join(dir, "stock.yaml")
		options.Args = []string{"--enabled-providers=amazon", "--provider-config=amazon=" + path, "--stock-ccm=amazon=" + file}
		if err := os.WriteFile(file, []byte(f.access.StockCCMFile(program, tunedFlags(), "schemes: [aws]")), 0o600); err != nil {
			return options, err
		}
	}
	if options.StockAWS {
		options.Args = append(options.Args, "--cloud-config="+path, "--configure-cloud-routes=false")
	}
	return options, os.WriteFile(path, []byte(f.config), 0o600)
}

// fleet is a simulated cloud whose machines all exist before any CCM starts.
type fleet struct {
	nodes     []cluster.NodeSpec
	config    string
	access    awsaccess.Access
	env       []string
	terminate func(index int) error
	calls     func() int
	close     func()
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
	bmc.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Delay(cloudLatency)})
	f := &fleet{calls: func() int { return bmc.Proxy.Count() }}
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
		wanted[i].Zone = "zone-" + string("abc"[i%3])
	}
	vms, err := server.CreateVMs(wanted...)
	if err != nil {
		server.Close()
		return nil, err
	}
	server.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Delay(cloudLatency)})
	f := &fleet{
		config: vcenter.ConfigWithZones(server), close: server.Close,
		terminate: func(i int) error { return server.Destroy(vms[i]) },
		calls:     func() int { return server.Proxy.Count() },
	}
	for _, vm := range vms {
		f.nodes = append(f.nodes, cluster.NodeSpec{Name: vm.Name, ProviderID: vm.ProviderID(), SystemUUID: vm.SwappedUUID(), Uninitialized: true, RealSize: true})
	}
	return f, nil
}
