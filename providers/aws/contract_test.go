package aws

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

func contract(t *testing.T, config string, proxy *faultproxy.Proxy) providertest.Fixture {
	return providertest.Fixture{
		Type:       Type(),
		ConfigPath: writeFile(t, config),
		AbsentID:   absentID,
		CutOff:     func(testing.TB) func() { return proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()}).Remove },
		Requests:   func() int { return proxy.Count() },
	}
}

func TestContractOnTheDouble(t *testing.T) {
	f := newFixture(t)
	f.server.Configure(func(o *ec2double.Options) { o.PageSize, o.EmptyPages = 2, true })
	fixture := contract(t, f.Config(), f.proxy)
	fixture.Create = func(testing.TB) (*v1.Node, *v1.Node) {
		instance := f.Launch(ec2double.Instance{})
		return instance.Node(), instance.NodeWithoutID()
	}
	fixture.Stop = func(_ testing.TB, node *v1.Node) { f.SetState(query(node).ID, ec2double.Stopped) }
	fixture.Destroy = func(_ testing.TB, node *v1.Node) { f.SetState(query(node).ID, ec2double.Terminated) }
	providertest.Run(t, fixture)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnMoto(t *testing.T) {
	var server moto.Shared
	t.Cleanup(server.Close)
	account := server.Account(t, moto.AccountOptions{})
	account.Setenv(t)

	t.Run("contract", func(t *testing.T) {
		fixture := contract(t, account.Config(), account.Proxy)
		fixture.Create = func(t testing.TB) (*v1.Node, *v1.Node) {
			host, err := account.Launch(t.Context(), moto.InstanceOptions{})
			must(t, err)
			return host.Node(), host.NodeWithoutID()
		}
		fixture.Stop = func(t testing.TB, node *v1.Node) { must(t, account.Stop(t.Context(), query(node).ID)) }
		fixture.Destroy = func(t testing.TB, node *v1.Node) { must(t, account.Terminate(t.Context(), query(node).ID)) }
		providertest.Run(t, fixture)
	})

	host, err := account.Launch(t.Context(), moto.InstanceOptions{Zone: "us-east-1b", ExtraInterfaces: 1, SecondaryIPs: 1, IPv6: true, PublicIP: true})
	must(t, err)
	q := query(host.Node())
	q.Initialize = true

	t.Run("an instance with two dual-stack interfaces", func(t *testing.T) {
		f := &fixture{t: t, clock: testingclock.NewFakeClock(time.Now())}
		f.open(account.Config("NodeIPFamilies = ipv4", "NodeIPFamilies = ipv6"))
		machine := f.expectOne(q, providers.Running).Machine
		counts := map[v1.NodeAddressType]int{}
		for _, address := range machine.Addresses {
			counts[address.Type]++
		}
		want := map[v1.NodeAddressType]int{v1.NodeInternalIP: 6, v1.NodeExternalIP: 1, v1.NodeInternalDNS: 1, v1.NodeHostName: 1, v1.NodeExternalDNS: 1}
		expectEqual(t, "addresses by type", want, counts)
		expectEqual(t, "first address", host.PrivateIP, machine.Addresses[0].Address)
		expectEqual(t, "providerID", host.ProviderID(), machine.ProviderID)
		expectEqual(t, "labels", map[string]string{zoneIDLabel: "use1-az1"}, machine.Labels)
		expectEqual(t, "scope", account.Scope(), machine.Scope)
	})

	t.Run("the owner stands in for STS", func(t *testing.T) {
		defer account.Proxy.Add(faultproxy.Rule{Operation: getIdentity, Fault: faultproxy.CutBefore()}).Remove()
		f := &fixture{t: t, clock: testingclock.NewFakeClock(time.Now())}
		f.open(account.Config())
		expectEqual(t, "scope", account.Scope(), f.expectOne(q, providers.Running).Machine.Scope)
	})

	t.Run("another account misses under its own scope", func(t *testing.T) {
		other := server.Account(t, moto.AccountOptions{})
		f := &fixture{t: t, clock: testingclock.NewFakeClock(time.Now())}
		f.open(other.Config())
		must(t, f.probe().Err)
		expectEqual(t, "searched", []string{other.Scope()}, f.expectOne(q, providers.NotFound).Searched)
	})
}
