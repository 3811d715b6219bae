package chaos

import (
	"context"
	"net/http"
	"testing"

	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

// The clouds of this file have only Nodes.

// always turns a change that cannot fail into one of host.can.
func always(change func()) func() error {
	return func() error {
		change()
		return nil
	}
}

func newAzureShard(t *testing.T) (*shard, *endpoint) {
	t.Helper()
	arm := armdouble.NewForTest(t)
	arm.SetPageSize(10)
	arm.Hasten(32) // As much as the replicas poll faster than by default.
	args := enable(t, azure, arm.Config(`"routeTableName":""`))
	kinds, launched := []armdouble.VM{{}, {Set: "uniform"}, {Set: "flexible", Flexible: true}}, 0
	launch := func(context.Context) (*host, error) {
		launched++
		vm := arm.AddVM(kinds[launched%len(kinds)])
		return &host{machine: machine{owner: azure, providerID: vm.ProviderID(), state: running}, spec: vm.NodeSpec(), can: map[kind]func() error{
			stop:    always(func() { arm.SetPower(vm, "deallocated") }),
			revive:  always(func() { arm.SetPower(vm, "running") }),
			destroy: always(func() { arm.Remove(vm.ID) }),
		}}, nil
	}
	return &shard{name: azure, args: func(string) []string { return args }, env: arm.Env(), launch: launch},
		newEndpoint("Azure", faultproxy.Reply(http.StatusTooManyRequests, "application/json", `{"error":{"code":"OperationNotAllowed"}}`), arm.Proxy)
}

func newGCEShard(t *testing.T) (*shard, *endpoint) {
	t.Helper()
	compute := gcedouble.NewForTest(t)
	compute.SetPageSize(10)
	args := enable(t, gce, compute.Config())
	launch := func(context.Context) (*host, error) {
		i := compute.AddInstance(gcedouble.Instance{})
		return &host{machine: machine{owner: gce, providerID: i.ProviderID(), state: running}, spec: i.NodeSpec(), can: map[kind]func() error{
			stop:    always(func() { compute.SetStatus(i, "TERMINATED") }),
			revive:  always(func() { compute.SetStatus(i, "RUNNING") }),
			destroy: always(func() { compute.DeleteInstance(i) }),
		}}, nil
	}
	return &shard{name: gce, args: func(string) []string { return args }, env: compute.Env(), launch: launch},
		newEndpoint("GCE", faultproxy.Reply(http.StatusForbidden, "application/json", `{"error":{"errors":[{"reason":"rateLimitExceeded"}]}}`), compute.Proxy)
}

func newOCIShard(t *testing.T) (*shard, *endpoint) {
	t.Helper()
	region := ocidouble.NewForTest(t, 1000)
	region.FullPages()
	args := enable(t, oci, region.Config())
	var env []string
	for name, value := range region.Env() {
		env = append(env, name+"="+value)
	}
	launch := func(context.Context) (*host, error) {
		i := region.Launch(ocidouble.Instance{})
		spec := i.NodeSpec()
		become := func(state string) func() error { return always(func() { region.SetState(i.ID, state) }) }
		return &host{machine: machine{owner: oci, providerID: spec.ProviderID, state: running}, spec: spec, can: map[kind]func() error{
			stop: become("STOPPED"), revive: become("RUNNING"), terminate: become("TERMINATED"),
		}}, nil
	}
	return &shard{name: oci, args: func(string) []string { return args }, env: env, launch: launch},
		newEndpoint("OCI", faultproxy.Reply(http.StatusTooManyRequests, "application/json", `{"code":"TooManyRequests"}`), region.Proxy)
}
