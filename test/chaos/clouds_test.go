package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// cloud is what one shard reaches.
type cloud struct {
	shard, configPath string
	proxy             *faultproxy.Proxy
	throttled         faultproxy.Fault
	launch            func() (*host, error)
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

func newEC2Cloud(t *testing.T, shard string, region *ec2double.Server, accountID string) *cloud {
	t.Helper()
	account := region.Account(accountID)
	proxy := faultproxy.NewForTest(t, faultproxy.Options{Handler: region})
	access := account.Access
	access.URL = proxy.URL()
	config := access.Config("CredentialsFile = " + writeFile(t, "credentials", account.CredentialsFile("")))
	return &cloud{
		shard: shard, configPath: writeFile(t, "aws.conf", config), proxy: proxy, throttled: faultproxy.EC2Throttle(),
		launch: func() (*host, error) { return launchInstance(account, shard), nil },
	}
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
		machine: machine{owner: owner, providerID: instance.ProviderID(), state: running},
		spec:    cluster.NodeSpec{Name: instance.PrivateDNSName, ProviderID: instance.ProviderID(), Uninitialized: true},
		can: map[kind]func() error{
			stop:      become(ec2double.Stopped, false),
			revive:    become(ec2double.Running, false),
			terminate: become(ec2double.Terminated, false),
			purge:     become(ec2double.Terminated, true),
		},
	}
}

func newVSphereCloud(t *testing.T, shard string) *cloud {
	t.Helper()
	server := vcenter.NewForTest(t)
	launch := func() (*host, error) {
		vm, err := server.CreateVM(vcenter.VM{})
		return &host{
			machine: machine{owner: shard, providerID: vm.ProviderID(), state: running},
			spec:    cluster.NodeSpec{Name: vm.Name, ProviderID: vm.ProviderID(), SystemUUID: vm.SwappedUUID(), Uninitialized: true},
			can: map[kind]func() error{
				stop:    func() error { return server.PowerOff(vm) },
				revive:  func() error { return server.PowerOn(vm) },
				destroy: func() error { return server.Destroy(vm) },
			},
		}, err
	}
	return &cloud{
		shard: shard, configPath: writeFile(t, "vsphere.conf", vcenter.Config(server)), proxy: server.Proxy, launch: launch,
		throttled: faultproxy.Reply(http.StatusServiceUnavailable, "text/plain", "too many requests"),
	}
}

// suffer keeps up a fault for the step's time, and until it has met a call.
func (c *cloud) suffer(ctx context.Context, s step) error {
	faults := map[kind]faultproxy.Fault{
		outage: faultproxy.CutBefore(), hang: faultproxy.Hang(), staleAnswer: faultproxy.HangAfter(), throttle: c.throttled,
	}
	rule := c.proxy.Add(faultproxy.Rule{Fault: faults[s.kind]})
	defer rule.Remove()
	time.Sleep(s.hold)

	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	err := cluster.Poll(ctx, func(context.Context) error {
		if rule.Hits() == 0 {
			return errors.New("no replica calls it")
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the cloud of shard %s: %w", c.shard, err)
	}
	return nil
}
