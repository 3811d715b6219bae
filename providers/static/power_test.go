package static

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/redfish"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
)

// oneServer returns a backend that lists the machine "a".
func oneServer(t *testing.T) (fixture, *redfishdouble.Server, *redfishdouble.System) {
	t.Helper()
	bmc := redfishdouble.NewForTest(t)
	system := bmc.AddSystem()
	return open(t, "name: a, bmc: "+system.BMC()), bmc, system
}

func TestOnlyOffIsPoweredOff(t *testing.T) {
	f, _, system := oneServer(t)
	for state, want := range map[redfishdouble.PowerState]providers.State{
		redfishdouble.On: providers.Running, redfishdouble.PoweringOn: providers.Running,
		redfishdouble.PoweringOff: providers.Running, redfishdouble.Paused: providers.Running,
		redfishdouble.Off: providers.Stopped, "": providers.Unknown, "Reset": providers.Unknown,
	} {
		system.SetPower(state)
		if got := f.lookup(silent("a", system)); got.State != want || got.Machine.PoweredOff != (want == providers.Stopped) {
			t.Errorf("%q gives %+v, want %v", state, got, want)
		}
	}
}

// The operator's tool here is gofish's whole client, which finds the system from the service root.
func TestAResetOverRedfishIsSeen(t *testing.T) {
	f, bmc, system := oneServer(t)
	api, err := gofish.Connect(gofish.ClientConfig{
		Endpoint: bmc.Proxy.URL(), Username: redfishdouble.User, Password: redfishdouble.Password, BasicAuth: true, Insecure: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	systems, err := api.Service.Systems()
	if err != nil || len(systems) != 1 {
		t.Fatalf("got %v and %v", systems, err)
	}
	for _, step := range []struct {
		reset redfish.ResetType
		want  providers.State
	}{{redfish.ForceOffResetType, providers.Stopped}, {redfish.OnResetType, providers.Running}} {
		if err := systems[0].Reset(step.reset); err != nil {
			t.Fatal(err)
		}
		if got := f.lookup(silent("a", system)); got.State != step.want {
			t.Errorf("after %s the machine is %+v", step.reset, got)
		}
	}
}

func TestAnAnswerThatIsNotTheSystemIsUnknown(t *testing.T) {
	f, bmc, system := oneServer(t)
	system.SetPower(redfishdouble.Off)
	const json = "application/json"
	for want, fault := range map[string]faultproxy.Fault{
		"status 500":        faultproxy.Reply(http.StatusInternalServerError, "text/plain", "request had "+redfishdouble.Password),
		"lists its systems": faultproxy.Reply(http.StatusNotFound, json, "{}"),
		"not the JSON":      faultproxy.Reply(http.StatusOK, "text/html", "<html>Log in</html>"),
		"cut short":         faultproxy.Reply(http.StatusOK, json, `{"PowerState": "Off", "UU`),
		"no ComputerSystem": faultproxy.Reply(http.StatusOK, json, `{"@odata.type": "#Chassis.v1_21_0.Chassis", "PowerState": "Off"}`),
		"is no Computer":    faultproxy.Reply(http.StatusOK, json, "null"),
		"limit of 1 MiB":    faultproxy.Reply(http.StatusOK, json, `{"Name": "`+strings.Repeat("a", 2<<20)),
		"redirects":         faultproxy.Reply(http.StatusFound, json, ""),
	} {
		rule := bmc.Proxy.Add(faultproxy.Rule{Match: func(call faultproxy.Call) bool { return call.Path == system.Path() }, Fault: fault})
		expectError(t, f.lookup(silent("a", system)).Err, "machines[0] (line 2)", system.URL(), want)
		rule.Remove()
	}
}

func TestAnotherMachinesBMCSaysNothing(t *testing.T) {
	f, bmc, listed := oneServer(t)
	listed.SetPower(redfishdouble.Off)
	actual := bmc.AddSystem()
	expectError(t, f.lookup(silent("a", actual)).Err, listed.UUID, actual.UUID, "bmc.uuid")

	declared := open(t, "name: a, bmc: "+strings.Replace(listed.BMC(), "{", "{uuid: "+listed.UUID+", ", 1))
	if got := declared.lookup(silent("a", actual)); got.State != providers.Stopped {
		t.Errorf("with bmc.uuid the machine is %+v", got)
	}
}

func TestTheCertificateIsVerifiedUnlessTheFileSaysOtherwise(t *testing.T) {
	bmc, other := redfishdouble.NewForTest(t), redfishdouble.NewForTest(t)
	system := bmc.AddSystem()
	thumbprint := func(s *redfishdouble.Server) string {
		return fmt.Sprintf("thumbprint: '%X'", sha256.Sum256(s.Proxy.Certificate().Raw))
	}
	for trust, fault := range map[string]string{
		"":                         "Give the bmc a caFile or a thumbprint",
		"caFile: " + other.CAFile:  "certificate",
		thumbprint(other):          "thumbprint is",
		"caFile: " + bmc.CAFile:    "",
		thumbprint(bmc):            "",
		"insecureSkipVerify: true": "",
	} {
		bmc.Proxy.ResetCalls()
		f := open(t, fmt.Sprintf("name: a, bmc: {url: %q, credentialsFile: %s, %s}", system.URL(), bmc.CredentialsFile, trust))
		got := f.lookup(silent("a", system))
		if fault == "" && got.State != providers.Running || fault != "" && bmc.Proxy.Count() > 0 {
			t.Errorf("with %q: got %+v after %d requests", trust, got, bmc.Proxy.Count())
		}
		if fault != "" {
			expectError(t, got.Err, fault)
		}
	}
}

func TestAWrongPasswordIsSentOnceToAChassis(t *testing.T) {
	bmc := redfishdouble.NewForTest(t)
	wrong := writeFile(t, "wrong", "monitor:old-s3cret")
	var entries []string
	var queries []providers.Query
	for i := range 16 {
		name, system := fmt.Sprint("blade-", i), bmc.AddSystem()
		entries = append(entries, "name: "+name+", bmc: "+strings.Replace(system.BMC(), bmc.CredentialsFile, wrong, 1))
		queries = append(queries, silent(name, system))
	}
	f := open(t, entries...)
	for range 3 {
		f.Lookup(t.Context(), queries, func(_ int, result providers.Result) { expectError(t, result.Err, "credentials rejected", "401") })
	}
	if err := f.probeBMCs(); !errors.Is(err, providers.ErrRejected) || bmc.FailedLogins() != 1 {
		t.Errorf("the probe gives %v, after %d failed logins", err, bmc.FailedLogins())
	}
}

func TestBMCsThatHangDelayNoOther(t *testing.T) {
	stuck, good := redfishdouble.NewForTest(t), redfishdouble.NewForTest(t)
	stuck.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Hang()})
	var entries []string
	var queries []providers.Query
	for i := range 101 {
		name, bmc := fmt.Sprint("server-", i), stuck
		if i == 100 {
			bmc = good
		}
		system := bmc.AddSystem()
		entries = append(entries, "name: "+name+", bmc: "+system.BMC())
		queries = append(queries, silent(name, system))
	}

	// The first answer ends the lookup, so the others must still have been waiting.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var first sync.Once
	open(t, entries...).Lookup(ctx, queries, func(i int, result providers.Result) {
		first.Do(func() {
			cancel()
			if i != 100 || result.State != providers.Running {
				t.Errorf("the first answer is %d: %+v", i, result)
			}
		})
	})
}

func TestANodeThatIsReadyOrNewCostsNoRead(t *testing.T) {
	f, bmc, system := oneServer(t)
	newNode, ready := silent("a", system), silent("a", system)
	newNode.Initialize = true
	for i := range ready.Node.Status.Conditions {
		ready.Node.Status.Conditions[i].Status = "True"
	}
	for _, query := range []providers.Query{newNode, ready} {
		if got := f.lookup(query); got.State != providers.Running || bmc.Proxy.Count() > 0 {
			t.Errorf("got %+v after %d requests", got, bmc.Proxy.Count())
		}
	}
}

func TestProbesReadEachBMCOnlyWhenItIsDue(t *testing.T) {
	good, bad := redfishdouble.NewForTest(t), redfishdouble.NewForTest(t)
	outage := bad.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Reply(http.StatusInternalServerError, "text/plain", "")})
	clock := clocktesting.NewFakeClock(time.Now())
	shard := providertest.NewOptions(t, writeList(t, "name: a, bmc: "+good.AddSystem().BMC(), "name: b, bmc: "+bad.AddSystem().BMC()))
	shard.Options.Clock = clock
	f := fixture{Shard: shard, backend: shard.Open(Type()).(*backend), t: t}
	expectRequests := func(toGood, toBad int) {
		t.Helper()
		if good.Proxy.Count() != toGood || bad.Proxy.Count() != toBad {
			t.Errorf("got %d and %d requests, want %d and %d", good.Proxy.Count(), bad.Proxy.Count(), toGood, toBad)
		}
	}

	for range 3 {
		expectError(t, f.probeBMCs(), "1 of 2 BMCs", "machines[1] (line 3)", "status 500")
	}
	expectRequests(2, 1)
	outage.Remove()
	clock.Step(30 * time.Second)
	if err := f.probeBMCs(); err != nil {
		t.Error(err)
	}
	expectRequests(2, 3)
}

func TestAFaultyCredentialsFileDisablesOnlyItsBMCs(t *testing.T) {
	bmc := redfishdouble.NewForTest(t)
	a, b := bmc.AddSystem(), bmc.AddSystem()
	login := redfishdouble.User + ":" + redfishdouble.Password
	for content, fault := range map[string]string{
		login:                                 "",
		"\ufeff" + login + "\r\n\r\n":         "",
		"":                                    "one line, USER:PASSWORD",
		"s3cret":                              "one line, USER:PASSWORD",
		"username: monitor\npassword: s3cret": "one line, USER:PASSWORD",
		"monitor: s3cret":                     "has a blank",
	} {
		f := open(t, "name: a, bmc: "+strings.Replace(a.BMC(), bmc.CredentialsFile, writeFile(t, "login", content), 1), "name: b, bmc: "+b.BMC())
		got := f.lookup(silent("a", a))
		if fault != "" {
			expectError(t, got.Err, fault)
			expectError(t, f.Disabled()["bmc"], "machines[0].bmc.credentialsFile (line 2)", fault)
		} else if got.State != providers.Running || len(f.Disabled()) > 0 {
			t.Errorf("with %q: got %+v and %v", content, got, f.Disabled())
		}
		if other := f.lookup(silent("b", b)); other.State != providers.Running || bmc.FailedLogins() > 0 {
			t.Errorf("with %q the other machine is %+v, after %d failed logins", content, other, bmc.FailedLogins())
		}
	}
}
