package vsphere

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

// twoHosts names two vCenters by different hosts, because a Secret's keys go by the host.
func twoHosts(first, second *sim.Server, secondExtra string) string {
	return fmt.Sprintf("global: {insecureFlag: true, secretName: creds, secretNamespace: ns}\n"+
		"vcenter:\n  vc1: {server: 127.0.0.1, port: %s}\n  vc2: {server: localhost, port: %s, %s}\n", first.Port(), second.Port(), secondExtra)
}

func loginsFor(hosts ...string) func(*setup) {
	data := map[string]string{}
	for _, host := range hosts {
		data[host+".username"] = sim.User
		data[host+".password"] = sim.Password
	}
	return secret("creds", data)
}

func open(t *testing.T, cloud providers.Type, s *setup) *rig {
	t.Helper()
	return &rig{t: t, shard: s.shard, backend: s.shard.Open(cloud).(*backend)}
}

func TestAVCenterWithoutALoginStopsNoOther(t *testing.T) {
	for name, tc := range map[string]struct{ extra, cause string }{
		"the Secret has no keys for it": {"", "needs both localhost.username"},
		"its own Secret does not exist": {"secretName: absent, secretNamespace: ns", "Secret ns/absent"},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := sim.NewForTest(t), sim.NewForTest(t)
			live, dead := create(t, first, sim.VM{}), create(t, first, sim.VM{})
			check(t, first.Destroy(dead))
			r := open(t, Type(), newSetup(t, twoHosts(first, second, tc.extra), loginsFor("127.0.0.1")))

			r.expectVM(byID(live), first, live)
			r.expectVM(claim(live.Name, live.UUID), first, live)
			expectText(t, r.probe(1).Err, "vCenter vc2", tc.cause)
			expectText(t, r.expect(providers.Unknown, recorded(first, dead)).Err, "vCenter vc2")
			if warnings := strings.Join(r.shard.Warnings(), "\n"); !strings.Contains(warnings, tc.cause) || second.Proxy.Count() > 0 {
				t.Errorf("got the warnings %q and the calls %v, want the cause and no call", warnings, second.Proxy.Counts())
			}
		})
	}
}

func TestAReloadThatLosesALoginKeepsThePreviousOne(t *testing.T) {
	first, second := sim.NewForTest(t), sim.NewForTest(t)
	cloud, config := Type(), twoHosts(first, second, "")
	before := open(t, cloud, newSetup(t, config, loginsFor("127.0.0.1", "localhost")))
	after := open(t, cloud, newSetup(t, config, loginsFor("127.0.0.1"), func(s *setup) { s.shard.Options.Previous = before.backend }))
	check(t, after.probe(1).Err)
	if warnings := strings.Join(after.shard.Warnings(), "\n"); !strings.Contains(warnings, "vc2 keeps its previous settings") {
		t.Errorf("got the warnings %q", warnings)
	}
}

// While the previous backend serves, the manager probes a new one every 3 seconds, and
// builds another whenever any input changes.
func TestAWrongPasswordIsNotRepeatedByProbesOrReloads(t *testing.T) {
	server := sim.NewForTest(t)
	cloud, config := Type(), sim.Config(server)
	server.SetPassword("rotated")
	clock := clocktesting.NewFakeClock(time.Now())
	for range 6 {
		r := open(t, cloud, newSetup(t, config, func(s *setup) { s.shard.Options.Clock = clock }))
		for range 10 {
			if err := r.probe(0).Err; !errors.Is(err, providers.ErrRejected) {
				t.Fatalf("error = %v, want ErrRejected", err)
			}
			clock.Step(3 * time.Second)
		}
	}
	expectLogins(t, server, 0, 1, 0)
	check(t, open(t, cloud, newSetup(t, sim.Config(server))).probe(0).Err)
}

// Linked vCenters share one account, which five rejections in three minutes would lock.
func TestLinkedVCentersTakeTurnsToRetryAWrongPassword(t *testing.T) {
	servers := []*sim.Server{sim.NewForTest(t), sim.NewForTest(t), sim.NewForTest(t)}
	unlinked := sim.NewForTest(t)
	r := newRig(t, sim.Config(append(servers, unlinked)...))
	for _, server := range servers {
		server.SetPassword("rotated")
	}
	for period := range 4 {
		r.Probe(t.Context(), func(providers.Endpoint) {})
		total := 0
		for _, server := range servers {
			_, rejected := server.Logins()
			total += rejected
		}
		if want := len(servers) + period; total != want {
			t.Fatalf("%d rejections after %d periods, want %d", total, period, want)
		}
		unlinked.ExpireSessions()
		check(t, r.probe(3).Err)
		r.clock.Step(5 * time.Minute)
	}
	for _, server := range servers {
		expectLogins(t, server, 0, 2, 0)
	}
}
