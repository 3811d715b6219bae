package nsx

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

const inlineLogin = "user: " + nsxdouble.User + ", password: " + nsxdouble.Password

func (f *fixture) writeFile(content []byte) string {
	path := filepath.Join(f.TempDir(), "file")
	f.must(os.WriteFile(path, content, 0o600))
	return path
}

func TestPasswordsComeFromTheFileASecretOrTheEnvironment(t *testing.T) {
	f := newFixture(t)
	f.shard.SetSecret("ns", "nsx", map[string][]byte{"username": []byte(nsxdouble.User), "password": []byte(nsxdouble.Password + "\n")})
	var schemes []string
	probe := func(login string) {
		f.Proxy.ResetCalls()
		f.configure(inlineLogin, login, "insecureFlag: true", "caFile: "+f.writeFile(f.Proxy.CertificatePEM()))
		f.must(f.Probe(t.Context()))
		schemes = append(schemes, strings.Fields(f.Proxy.Calls()[0].Header.Get("Authorization"))[0])
	}
	probe(inlineLogin + ", remoteAuth: true")
	probe("user: old, password: old, secretName: nsx, secretNamespace: ns")
	f.env = map[string]string{"NSXT_USERNAME": nsxdouble.User, "NSXT_PASSWORD": nsxdouble.Password}
	probe("user: old, password: old")
	f.expect("schemes", schemes, "Remote", "Basic", "Basic")

	f.configure("insecureFlag: true", "insecureFlag: false")
	f.expectError(f.Probe(t.Context()), "certificate")
}

func TestAClientCertificateBeatsThePassword(t *testing.T) {
	f := newFixture(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey("ccm", nil, nil)
	f.must(err)
	leaf, _ := pem.Decode(certificate)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if shown := r.TLS.PeerCertificates; string(shown[0].Raw) == string(leaf.Bytes) {
			r.TLS.VerifiedChains = [][]*x509.Certificate{shown}
		}
		f.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	f.configure(f.Proxy.Addr(), server.URL, nsxdouble.Password, "wrong, clientAuthCertFile: "+f.writeFile(certificate)+", clientAuthKeyFile: "+f.writeFile(key))
	f.must(f.Probe(t.Context()))
}

func TestVMwareCloudsTokenIsReusedAndRenewed(t *testing.T) {
	f := newFixture(t)
	useToken := func(token string) {
		f.configure(inlineLogin, "vmcAccessToken: "+token+", vmcAuthHost: '"+f.Proxy.Addr()+nsxdouble.VMCPath+"'")
	}
	useToken(nsxdouble.RefreshToken)
	for i, before := range []func(){func() {}, f.ExpireTokens, func() { f.clock.Step(20 * time.Minute) }} {
		before()
		f.must(errors.Join(f.Probe(t.Context()), f.Probe(t.Context())))
		if logins := f.Proxy.Count("POST " + nsxdouble.VMCPath); logins != i+1 {
			t.Errorf("%d logins, want %d", logins, i+1)
		}
	}
	useToken("wrong-s3cret")
	if err := f.Probe(t.Context()); !errors.Is(err, providers.ErrRejected) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want a rejection without the token", err)
	}
}

// probeTogether sends eight requests at once, and returns how many were rejected.
func (f *fixture) probeTogether() int32 {
	var rejected atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if errors.Is(f.Probe(f.Context()), providers.ErrRejected) {
				rejected.Add(1)
			}
		})
	}
	all.Wait()
	return rejected.Load()
}

// atEachMinuteOfASlot runs test once for each minute between two retries, which are
// aligned to the clock.
func atEachMinuteOfASlot(t *testing.T, test func(*fixture)) {
	for offset := 30 * time.Second; offset < retrySlot; offset += time.Minute {
		t.Run(offset.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.clock.SetTime(f.clock.Now().Truncate(retrySlot).Add(retrySlot + offset))
			test(f)
		})
	}
}

func TestAWrongPasswordDoesNotLockTheAccount(t *testing.T) {
	atEachMinuteOfASlot(t, (*fixture).rotatePasswordUnderThreeReplicas)
}

// rotatePasswordUnderThreeReplicas fails the test if the replicas lock the account.
// They meet the new password two minutes apart.
func (f *fixture) rotatePasswordUnderThreeReplicas() {
	replicas := []*fixture{f, f.cluster(ourID), f.cluster(ourID)}
	f.must(f.Probe(f.Context()))
	f.SetPassword("rotated")
	f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Delay(10 * time.Millisecond)}) // So that requests overlap.
	for minute := range 90 {
		f.clock.Step(time.Minute)
		for i, replica := range replicas {
			if minute >= 2*i && replica.probeTogether() != 8 || f.LockedOut() {
				f.Fatalf("minute %d: locked out %t, after %d requests", minute, f.LockedOut(), f.Proxy.Count())
			}
		}
	}
	f.SetPassword(nsxdouble.Password)
	f.clock.Step(2 * retrySlot)
	f.must(f.Probe(f.Context()))
}

func TestALockoutEndsThoughReplicasKeepTrying(t *testing.T) {
	atEachMinuteOfASlot(t, (*fixture).lockTheAccountAndKeepTrying)
}

// lockTheAccountAndKeepTrying fails the test if six replicas keep the account locked for an hour.
func (f *fixture) lockTheAccountAndKeepTrying() {
	f.SetPassword("rotated")
	var replicas []*fixture
	for range 6 {
		replicas = append(replicas, f.cluster(ourID))
		replicas[len(replicas)-1].probeTogether()
		f.clock.Step(2 * time.Minute)
	}
	if !f.LockedOut() {
		f.Fatal("six wrong logins have not locked the account")
	}
	f.SetPassword(nsxdouble.Password)
	for range 60 {
		f.clock.Step(time.Minute)
		for _, replica := range replicas {
			_ = replica.Probe(f.Context()) // Only the last one must succeed.
		}
	}
	f.must(replicas[0].Probe(f.Context()))
}

func TestTheClientStaysUnderNSXsRateLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.SetRateLimit(100, 100)
	f.client = newClient(f.config.access, f.shard.Options)
	for range 16 {
		f.probeTogether()
	}
	if throttled := filter(f.Proxy.Calls(), func(c faultproxy.Call) bool { return c.Status == http.StatusTooManyRequests }); len(throttled) > 0 {
		t.Errorf("%d requests were throttled", len(throttled))
	}
}

func TestOverloadIsWaitedOutAndAMissingRightIsNoRejection(t *testing.T) {
	f := newFixture(t)
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		rule := f.Proxy.Add(faultproxy.Rule{Count: 2, Fault: faultproxy.Reply(status, "application/json", `{"error_code":102}`)})
		if err := f.Probe(t.Context()); err != nil || rule.Hits() != 2 {
			t.Errorf("got %v after %d answers of %d", err, rule.Hits(), status)
		}
	}
	f.Proxy.Add(faultproxy.Rule{Count: 1, Fault: faultproxy.Reply(http.StatusForbidden, "application/json",
		`{"error_code":401,"error_message":"No right.","related_errors":[{"error_message":"Ask an admin."}]}`)})
	f.expectError(f.Probe(t.Context()), "NSX Probe: status 403, error 401: No right; Ask an admin.")
	f.must(f.Probe(t.Context()))
}

func TestAGarbledListIsNotAnEmptyOne(t *testing.T) {
	f := newFixture(t)
	for _, body := range []string{``, `{}`, `<html>`, `{"results":[{}]}`, `{"results":[],"cursor":"again"}`} {
		rule := f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.Reply(http.StatusOK, "application/json", body)})
		_, err := f.routes.Tables(t.Context())
		f.expectError(err, "garbled")
		rule.Remove()
	}
}

func TestAListThatShiftsBetweenPagesIsReadAgain(t *testing.T) {
	f := newFixture(t)
	put := func(id string) { f.Put(staticRoutes+"/"+id, `{"network":"10.244.0.0/24"}`) }
	for _, id := range []string{"b", "c", "d"} {
		put(id)
	}
	for _, tc := range []struct {
		change func()
		want   []string
	}{
		{func() { put("a") }, []string{"a", "b", "c", "d"}},
		{func() { _ = f.routes.collection().remove(t.Context(), f.client, "a") }, []string{"b", "c", "d"}},
	} {
		f.Proxy.Add(faultproxy.Rule{Skip: 1, Count: 1, Fault: faultproxy.EditRequest(func(_ *http.Request, body []byte) []byte {
			tc.change()
			return body
		})})
		listed, err := f.routes.collection().list(t.Context(), f.client)
		f.must(err)
		var ids []string
		for _, o := range listed {
			ids = append(ids, o.ID)
		}
		f.expect("routes", ids, tc.want...)
	}
}

func TestWritesStopAtTheFence(t *testing.T) {
	f := newFixture(t)
	f.shard.RefuseWrites(errors.New("fenced"))
	_, err := f.balancers.Ensure(t.Context(), newService("web"), owning(1), f.apply)
	f.expectError(err, "fenced")
	f.expectError(f.routes.Create(t.Context(), "t1", netip.MustParsePrefix("10.244.1.0/24"), nodes(1)[0], f.apply), "fenced")
	f.expectError(f.routes.Delete(t.Context(), "t1", providers.Route{ID: "any"}, f.apply), "fenced")
	undeclared, err := http.NewRequestWithContext(t.Context(), http.MethodDelete, f.Proxy.URL()+"/policy/api/v1"+staticRoutes+"/any", http.NoBody)
	f.must(err)
	_, err = exchange(f.client.http, undeclared)
	f.expectError(err, "fenced")
	f.expect("writes", f.Writes())
}
