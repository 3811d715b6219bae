package vsphere

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func expectLogins(t *testing.T, server *sim.Server, accepted, rejected, open int) {
	t.Helper()
	if a, r := server.Logins(); a != accepted || r != rejected || server.Sessions() != open {
		t.Fatalf("%d logins, %d rejected, %d sessions open; want %d, %d, %d", a, r, server.Sessions(), accepted, rejected, open)
	}
}

func TestSessionsAreReusedRenewedAndLoggedOut(t *testing.T) {
	server := sim.NewForTest(t)
	vms, r := seed(t, server, 20, sim.VM{Zone: "zone-a"}), newRig(t, sim.ConfigWithZones(server))
	use := func() {
		t.Helper()
		r.clock.Step(time.Hour)
		check(t, r.expect(providers.Running, each(vms, byID)...).Machine.Incomplete)
		check(t, r.probe(0).Err)
	}
	use()
	use()
	expectLogins(t, server, 2, 0, 2)
	server.ExpireRESTSessions()
	use()
	expectLogins(t, server, 3, 0, 2)
	server.ExpireSessions()
	use()
	expectLogins(t, server, 5, 0, 2)
	server.ExpireSessions()
	r.expect(providers.Running, recorded(server, vms[0]))
	use()

	check(t, r.Close(t.Context()))
	r.expect(providers.Unknown, byID(vms[0]))
	expectLogins(t, server, 7, 0, 0)
}

func TestARESTSessionDoesNotOutliveItsSOAPSession(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{Zone: "zone-a"}), newRig(t, sim.ConfigWithZones(server))
	r.expectVM(byID(vm), server, vm)
	server.Proxy.Add(faultproxy.Rule{Operation: "RetrievePropertiesEx", Count: 1, Fault: soapFault("NotAuthenticated")})
	r.expect(providers.Running, recorded(server, vm))
	expectLogins(t, server, 3, 0, 1)
}

func TestALoginThatItsCallerLeftIsLoggedOut(t *testing.T) {
	server := sim.NewForTest(t)
	r := newRig(t, sim.Config(server))
	ctx, cancel := context.WithCancel(t.Context())
	inject(server, "Login", faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		cancel()
		return body
	}))
	r.Probe(ctx, func(providers.Endpoint) {})
	check(t, r.Close(t.Context()))
	expectLogins(t, server, 1, 0, 0)
}

func TestARejectedPasswordRestsForFiveMinutes(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{}), newRig(t, sim.Config(server))
	expectRejection := func() {
		t.Helper()
		for _, err := range []error{r.probe(0).Err, r.expect(providers.Unknown, recorded(server, vm)).Err} {
			if !errors.Is(err, providers.ErrRejected) || strings.Contains(err.Error(), sim.Password) {
				t.Fatalf("error = %v, want ErrRejected and no password", err)
			}
		}
	}
	server.SetPassword("rotated")
	expectRejection()
	r.clock.Step(5*time.Minute - time.Second)
	expectRejection()
	expectLogins(t, server, 0, 1, 0)
	r.clock.Step(time.Second)
	expectRejection()
	expectLogins(t, server, 0, 2, 0)

	server.SetPassword(sim.Password)
	r.clock.Step(5 * time.Minute)
	r.expect(providers.Running, recorded(server, vm))
}

func TestAPasswordThatRESTRejectsRestsToo(t *testing.T) {
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{Zone: "zone-a"}), newRig(t, sim.ConfigWithZones(server))
	check(t, r.probe(0).Err)
	server.SetPassword("rotated")
	for range 3 {
		if err := r.expect(providers.Running, byID(vm)).Machine.Incomplete; !errors.Is(err, providers.ErrRejected) {
			t.Errorf("Incomplete = %v, want ErrRejected", err)
		}
	}
	expectLogins(t, server, 1, 1, 1)
}

func TestNoPasswordGoesToARefusedScope(t *testing.T) {
	server := sim.NewForTest(t)
	r, refusal := newRig(t, sim.Config(server)), errors.New("another vCenter is on record")
	r.shard.RefuseScopes(refusal)
	if got := r.probe(0); !errors.Is(got.Err, refusal) || got.Scope != server.Scope() || got.Name != "vc1" {
		t.Errorf("probe = %+v, want vc1 with its scope and the refusal", got)
	}
	expectLogins(t, server, 0, 0, 0)
}

func TestCertificateVerification(t *testing.T) {
	server, other := sim.NewForTest(t), sim.NewForTest(t)
	ca := writeFile(t, "ca.pem", string(server.Proxy.CertificatePEM()))
	otherCA := writeFile(t, "other.pem", string(other.Proxy.CertificatePEM()))
	for name, tc := range map[string]struct{ setting, failure string }{
		"the system's roots":                {"", "certificate"},
		"no verification":                   {"insecureFlag: true", ""},
		"its CA":                            {"caFile: " + ca, ""},
		"its CA among others":               {"caFile: '" + otherCA + ":" + ca + "'", ""},
		"another CA":                        {"caFile: " + otherCA, "unknown authority"},
		"a SHA-256 thumbprint":              {"thumbprint: '" + server.Thumbprint() + "'", ""},
		"a SHA-1 thumbprint":                {"thumbprint: '" + soap.ThumbprintSHA1(server.Proxy.Certificate()) + "'", ""},
		"a thumbprint in bare lower case":   {"thumbprint: '" + strings.ToLower(strings.ReplaceAll(server.Thumbprint(), ":", "")) + "'", ""},
		"another thumbprint":                {"thumbprint: '" + other.Thumbprint() + "'", server.Thumbprint()},
		"its CA beside a stale thumbprint":  {"caFile: " + ca + ", thumbprint: '" + other.Thumbprint() + "'", ""},
		"its thumbprint beside a stale CA":  {"caFile: " + otherCA + ", thumbprint: '" + server.Thumbprint() + "'", ""},
		"a stale thumbprint and a stale CA": {"caFile: " + otherCA + ", thumbprint: '" + other.Thumbprint() + "'", "thumbprint"},
	} {
		t.Run(name, func(t *testing.T) {
			config := fmt.Sprintf("global: {server: 127.0.0.1, port: %s, user: %s, password: %s, %s}", server.Port(), sim.User, sim.Password, tc.setting)
			if err := newRig(t, config).probe(0).Err; tc.failure == "" {
				check(t, err)
			} else if expectText(t, err, tc.failure); errors.Is(err, providers.ErrRejected) {
				t.Errorf("%v blames the credentials", err)
			}
		})
	}
}

// withSecret is a rig whose login comes from a Secret.
func withSecret(t *testing.T, server *sim.Server, extra string, data map[string]string) *rig {
	t.Helper()
	config := fmt.Sprintf("global: {server: 127.0.0.1, port: %s, insecureFlag: true, secretName: creds, secretNamespace: ns}\n%s", server.Port(), extra)
	return newRig(t, config, secret("creds", data))
}

func TestLoginByCertificate(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	login := map[string]string{
		"127.0.0.1.username": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		"127.0.0.1.password": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}
	server := sim.NewForTest(t)
	vm, r := create(t, server, sim.VM{Zone: "zone-a"}), withSecret(t, server, "labels: {zone: k8s-zone, region: k8s-region}", login)
	r.expectVM(byID(vm), server, vm)
	expectLogins(t, server, 0, 0, 2)
	if guarded, received := len(r.shard.Calls()), server.Proxy.Count(); guarded != received {
		t.Errorf("the guard saw %d of %d requests", guarded, received)
	}

	inject(server, "RequestSecurityToken", soapReply(500, "<e:Fault><faultcode>ns0:FailedAuthentication</faultcode></e:Fault>"))
	if err := withSecret(t, server, "", login).probe(0).Err; !errors.Is(err, providers.ErrRejected) {
		t.Errorf("error = %v, want ErrRejected", err)
	}
}

// startSessionManager hands out tickets to those who show the token.
func startSessionManager(t *testing.T, server *sim.Server, token *atomic.Pointer[string]) string {
	manager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+*token.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		address := &url.URL{Scheme: "https", Host: server.Proxy.Addr(), Path: "/sdk", User: url.UserPassword(sim.User, sim.Password)}
		client, err := govmomi.NewClient(r.Context(), address, true)
		if err != nil {
			t.Error(err)
			return
		}
		ticket, err := client.SessionManager.AcquireCloneTicket(r.Context())
		if err != nil {
			t.Error(err)
		}
		_, _ = fmt.Fprintf(w, `{"token": %q}`, ticket)
	}))
	t.Cleanup(manager.Close)
	return manager.URL
}

func TestLoginThroughASessionManager(t *testing.T) {
	var token atomic.Pointer[string]
	token.Store(new("first"))
	server := sim.NewForTest(t)
	address := startSessionManager(t, server, &token)

	t.Run("with a token from the Secret", func(t *testing.T) {
		vm := create(t, server, sim.VM{Zone: "zone-a"})
		r := withSecret(t, server, "labels: {zone: k8s-zone, region: k8s-region}",
			map[string]string{"127.0.0.1.vc-session-manager-url": address, "127.0.0.1.vc-session-manager-token": "first\n"})
		r.expect(providers.Running, byID(vm))
		// The simulator does not take a SOAP cookie for REST, so only the attempt shows.
		cookie, listings := server.Proxy.Calls("FindAllByUuid")[0].Caller, server.Proxy.Calls("GET /rest/com/vmware/cis/tagging/category")
		if len(listings) == 0 || listings[0].Header.Get("Vmware-Api-Session-Id") != cookie {
			t.Errorf("REST calls = %+v, want them in the session %s", listings, cookie)
		}
	})
	t.Run("with the service account's token as it rotates", func(t *testing.T) {
		r, file := withSecret(t, server, "", map[string]string{"127.0.0.1.vc-session-manager-url": address}), writeFile(t, "token", "first")
		r.vcenters[0].Credentials.ManagerTokenFile = file
		check(t, r.probe(0).Err)

		token.Store(new("second"))
		server.ExpireSessions()
		if err := r.probe(0).Err; !errors.Is(err, providers.ErrRejected) {
			t.Errorf("error = %v, want ErrRejected", err)
		}
		check(t, os.WriteFile(file, []byte("second"), 0o600))
		check(t, r.probe(0).Err)
	})
	t.Run("an outage is no rejection, and does not show the URL", func(t *testing.T) {
		broken := faultproxy.NewForTest(t, faultproxy.Options{Target: address})
		broken.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
		login := map[string]string{"127.0.0.1.vc-session-manager-url": broken.URL() + "/?key=hunter2", "127.0.0.1.vc-session-manager-token": "x"}
		if err := withSecret(t, server, "", login).probe(0).Err; err == nil || errors.Is(err, providers.ErrRejected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v", err)
		}
	})
}
