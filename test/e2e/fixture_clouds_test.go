package e2e

import (
	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// cloud is what tests that hold for every backend need of one.
type cloud interface {
	launch() machine
}

// machine is a running machine. Its NodeSpec is what its kubelet registers with
// --cloud-provider=external and --provider-id.
type machine struct {
	cluster.NodeSpec
	shard           string
	stop, terminate func()
}

// addNode launches a machine, and waits until a running replica has initialised its Node.
func (w *world) addNode(c cloud) machine {
	w.t.Helper()
	m := c.launch()
	w.join(m.NodeSpec)
	w.awaitNode(m.Name, initializedBy(m.shard))
	return m
}

// outlastGrace returns when a control, whose machine goes missing now, has been
// deleted as not found. Any Node that was wrongly taken for missing before the
// call would have been due sooner.
func (w *world) outlastGrace(c *ec2Cloud) {
	w.t.Helper()
	control := c.Launch(ec2double.Instance{})
	node := w.join(hostNode(control.Host))
	w.awaitNode(node, initializedBy(c.shard))
	c.Purge(control.ID)
	w.setReady(false, node)
	w.awaitDeleted(node)
}

func hostNode(host awsaccess.Host) cluster.NodeSpec {
	return cluster.NodeSpec{Name: host.PrivateDNSName, ProviderID: host.ProviderID(), Uninitialized: true}
}

func vmNode(vm vcenter.VM) cluster.NodeSpec {
	return cluster.NodeSpec{Name: vm.Name, ProviderID: vm.ProviderID(), SystemUUID: vm.SwappedUUID(), Uninitialized: true}
}

// ec2Cloud is a shard's account in an EC2 double of its own.
type ec2Cloud struct {
	*ec2double.Account
	server *ec2double.Server
	proxy  *faultproxy.Proxy
	w      *world
	shard  string
}

// addEC2 enables a shard on an EC2 double. Doubles hand out the same instance
// IDs and addresses, so those of one world need different regions, and an
// instance that is to be claimed by name needs an ID that no other Node has.
func (w *world) addEC2(shard, region string) *ec2Cloud {
	w.t.Helper()
	server := ec2double.StartForTest(w.t, ec2double.Options{Region: region})
	proxy := faultproxy.NewForTest(w.t, faultproxy.Options{Handler: server})
	c := &ec2Cloud{Account: server.Account("111111111111"), server: server, proxy: proxy, w: w, shard: shard}
	c.useKeysOf(c.Account)
	w.configure(shard, c.config())
	w.enable(shard)
	return c
}

// useKeysOf replaces the shard's credentials, and returns the path of their file.
func (c *ec2Cloud) useKeysOf(account *ec2double.Account) string {
	return c.w.writeFile(c.shard+".credentials", account.CredentialsFile(""))
}

// config returns a file for the account, with more lines for [Global].
func (c *ec2Cloud) config(global ...string) string {
	access := c.Access
	access.URL = c.proxy.URL()
	return access.Config(append(global, "CredentialsFile = "+c.useKeysOf(c.Account))...)
}

func (c *ec2Cloud) launch() machine {
	instance := c.Launch(ec2double.Instance{})
	return machine{
		NodeSpec:  hostNode(instance.Host),
		shard:     c.shard,
		stop:      func() { c.SetState(instance.ID, ec2double.Stopped) },
		terminate: func() { c.SetState(instance.ID, ec2double.Terminated) },
	}
}

// motoCloud is a shard's account in moto, which it reaches with the keys in its environment.
type motoCloud struct {
	*moto.Account
	w     *world
	shard string
}

// addMoto enables a shard on a new moto account, with more lines for [Global].
func (w *world) addMoto(shard string, global ...string) *motoCloud {
	w.t.Helper()
	account := motoServer.Account(w.t, moto.AccountOptions{})
	w.configure(shard, account.Config(global...))
	w.enable(shard)
	w.env = append(w.env, account.Env()...)
	return &motoCloud{Account: account, w: w, shard: shard}
}

func (c *motoCloud) create(options moto.InstanceOptions) awsaccess.Host {
	c.w.t.Helper()
	host, err := c.Launch(c.w.t.Context(), options)
	c.w.must(err)
	return host
}

func (c *motoCloud) launch() machine {
	host, ctx := c.create(moto.InstanceOptions{}), c.w.t.Context()
	return machine{
		NodeSpec:  hostNode(host),
		shard:     c.shard,
		stop:      func() { c.w.must(c.Stop(ctx, host.ID)) },
		terminate: func() { c.w.must(c.Terminate(ctx, host.ID)) },
	}
}

// vSphereCloud is one vCenter of a shard.
type vSphereCloud struct {
	*vcenter.Server
	w     *world
	shard string
}

// addVCenter enables a shard on a new vCenter, with zones off.
func (w *world) addVCenter(shard string) *vSphereCloud {
	w.t.Helper()
	c := w.newVCenter(shard)
	w.configure(shard, vcenter.Config(c.Server))
	w.enable(shard)
	return c
}

// newVCenter starts a vCenter, and leaves it to the caller to name it in the shard's file.
func (w *world) newVCenter(shard string) *vSphereCloud {
	w.t.Helper()
	return &vSphereCloud{Server: vcenter.NewForTest(w.t), w: w, shard: shard}
}

func (c *vSphereCloud) create(vm vcenter.VM) vcenter.VM {
	c.w.t.Helper()
	vm, err := c.CreateVM(vm)
	c.w.must(err)
	return vm
}

func (c *vSphereCloud) launch() machine {
	vm := c.create(vcenter.VM{})
	return machine{
		NodeSpec:  vmNode(vm),
		shard:     c.shard,
		stop:      func() { c.w.must(c.PowerOff(vm)) },
		terminate: func() { c.w.must(c.Destroy(vm)) },
	}
}
