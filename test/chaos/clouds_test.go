package chaos

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// The shards. The first two have only Nodes, each in an account of its own. The
// next two divide one account by teamLabel, and have Services and routes too, as vsphere has.
const (
	eastBlue  = "aws-east-blue"
	eastGreen = "aws-east-green"
	westBlue  = "aws-west-blue"
	westGreen = "aws-west-green"
	vsphere   = "vsphere"
	static    = "static"
	amazon    = "amazon"
	azure     = "azure"
	gce       = "gce"
	oci       = "oci"

	teamLabel = "example.com/team"
)

// shard is what the test knows of one.
type shard struct {
	name string
	// args returns the flags that enable the shard in a replica. Call it once for each.
	args func(replica string) []string
	// env leads its SDK to the double, and so away from the metadata address.
	env    []string
	launch func(context.Context) (*host, error)
}

// host is a machine and its kubelet.
type host struct {
	machine
	spec  cluster.NodeSpec
	ready bool
	// can holds what the machine's cloud can do to it.
	can map[kind]func() error
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func enable(t *testing.T, shard, config string) []string {
	t.Helper()
	return []string{"--enabled-providers=" + shard, "--provider-config=" + shard + "=" + writeFile(t, shard+".conf", config)}
}

// newEC2Shard returns a shard in a region that is fast enough for many Nodes.
func newEC2Shard(t *testing.T, name string, region *ec2double.Server, account *ec2double.Account) (*shard, *endpoint) {
	t.Helper()
	proxy := faultproxy.NewForTest(t, faultproxy.Options{Handler: region})
	access := account.Access
	access.URL = proxy.URL()
	args := enable(t, name, access.Config("CredentialsFile = "+writeFile(t, "credentials", account.CredentialsFile(""))))
	return &shard{
		name:   name,
		args:   func(string) []string { return args },
		launch: func(context.Context) (*host, error) { return launchInstance(account, name), nil },
	}, newEndpoint("EC2 of "+name, faultproxy.EC2Throttle(), proxy)
}

func launchInstance(account *ec2double.Account, owner string) *host {
	instance := account.Launch(ec2double.Instance{})
	become := func(state string, hidden bool) func() error {
		return func() error {
			account.Edit(instance.ID, func(in *ec2double.Instance) { in.State, in.Hidden = state, hidden })
			return nil
		}
	}
	return &host{
		machine: machine{owner: owner, providerID: instance.ProviderID(), state: running, hop: instance.ID},
		spec:    cluster.NodeSpec{Name: instance.PrivateDNSName, ProviderID: instance.ProviderID(), Uninitialized: true},
		can: map[kind]func() error{
			stop:      become(ec2double.Stopped, false),
			revive:    become(ec2double.Running, false),
			terminate: become(ec2double.Terminated, false),
			purge:     become(ec2double.Terminated, true),
		},
	}
}

// awsCloud is the moto account, with one VPC and one route table for all.
type awsCloud struct {
	*awsReader
	*endpoint
}

func newAWSCloud(t *testing.T) *awsCloud {
	t.Helper()
	account := motoServer.Account(t, moto.AccountOptions{Region: "us-west-2"})
	reader := &awsReader{router: account.NewRouter()}
	var err error
	reader.Balancing, err = account.ForLoadBalancers(t.Context())
	must(t, err)
	reader.table, err = reader.router.CreateTable(t.Context(), true)
	must(t, err)

	c := &awsCloud{awsReader: reader, endpoint: newEndpoint("AWS", func(e faultproxy.Exchange) (*http.Response, error) {
		if strings.Contains(e.Call.Header.Get("Authorization"), "/ec2/") {
			return faultproxy.EC2Throttle()(e)
		}
		return faultproxy.ELBThrottle()(e)
	})}
	c.recorder = &recorder{t: t, reader: reader}
	return c
}

// config returns a shard's file, which reaches the account at a URL.
func (c *awsCloud) config(t *testing.T, url string) string {
	t.Helper()
	access := c.Access
	access.URL = url
	return access.Config("CredentialsFile = " + writeFile(t, "credentials", access.CredentialsFile("")))
}

func (c *awsCloud) newShard(t *testing.T, name string) *shard {
	return &shard{
		name: name,
		args: func(replica string) []string {
			proxy := c.connect(faultproxy.Options{Target: *c.SDK.BaseEndpoint}, replica, name)
			return append(enable(t, name, c.config(t, proxy.URL())), fmt.Sprintf("--node-selector=%s=%s=%[1]s", name, teamLabel))
		},
		launch: func(ctx context.Context) (*host, error) { return c.launch(ctx, name, c.NodeGroup) },
	}
}

func (c *awsCloud) launch(ctx context.Context, owner, securityGroup string) (*host, error) {
	instances, err := c.LaunchNodes(ctx, 1, securityGroup)
	if err != nil {
		return nil, err
	}
	instance := instances[0]
	return &host{
		machine: machine{owner: owner, providerID: instance.ProviderID(), state: running, hop: instance.ID},
		spec: cluster.NodeSpec{
			Name: instance.ID, ProviderID: instance.ProviderID(), Uninitialized: true, Labels: map[string]string{teamLabel: owner},
		},
		can: map[kind]func() error{
			terminate: func() error { return c.Terminate(context.WithoutCancel(ctx), instance.ID) },
		},
	}, nil
}

// vSphereCloud is a vCenter and its NSX Manager.
type vSphereCloud struct {
	vCenter *vcenter.Server
	nsx     *nsxdouble.Server

	vCenterEndpoint, nsxEndpoint *endpoint
}

func newVSphereCloud(t *testing.T) *vSphereCloud {
	t.Helper()
	c := &vSphereCloud{vCenter: vcenter.NewForTest(t), nsx: nsxdouble.NewForTest(t)}
	c.vCenterEndpoint = newEndpoint("vCenter", faultproxy.Reply(http.StatusServiceUnavailable, "text/plain", "too many requests"), c.vCenter.Proxy)
	c.nsxEndpoint = newEndpoint("NSX-T", faultproxy.Reply(http.StatusTooManyRequests, "application/json",
		`{"error_code":102,"error_message":"The client has exceeded its request rate."}`))
	c.nsxEndpoint.recorder = &recorder{t: t, reader: nsxReader{c.nsx}}
	return c
}

func (c *vSphereCloud) config() string { return vcenter.Config(c.vCenter) + c.nsx.Config() }

func (c *vSphereCloud) newShard(t *testing.T) *shard {
	return &shard{
		name: vsphere,
		args: func(replica string) []string {
			proxy := c.nsxEndpoint.connect(faultproxy.Options{Handler: c.nsx, TLS: true}, replica, vsphere)
			return enable(t, vsphere, strings.Replace(c.config(), c.nsx.Proxy.Addr(), proxy.Addr(), 1))
		},
		launch: func(context.Context) (*host, error) { return c.launch(vsphere) },
	}
}

func (c *vSphereCloud) launch(owner string) (*host, error) {
	vm, err := c.vCenter.CreateVM(vcenter.VM{})
	if err != nil {
		return nil, err
	}
	return &host{
		machine: machine{owner: owner, providerID: vm.ProviderID(), state: running, hop: vm.NICs[0].Addresses[0]},
		spec:    cluster.NodeSpec{Name: vm.Name, ProviderID: vm.ProviderID(), SystemUUID: vm.SwappedUUID(), Uninitialized: true},
		can: map[kind]func() error{
			stop:    func() error { return c.vCenter.PowerOff(vm) },
			revive:  func() error { return c.vCenter.PowerOn(vm) },
			destroy: func() error { return c.vCenter.Destroy(vm) },
		},
	}, nil
}
