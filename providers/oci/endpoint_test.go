package oci

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

// inRegion is the fixture's file for another region, and without its endpoint.
func (f *fixture) inRegion(region string) string {
	return strings.NewReplacer(ocidouble.Region, region, "endpoint: "+f.Proxy.URL(), "").Replace(f.Config())
}

// expectHost checks where a probe would send its request. The fixture refuses it.
func (f *fixture) expectHost(want string) {
	f.Helper()
	err := f.probe().Err
	if err == nil || !strings.Contains(err.Error(), "not the double: "+want+";") {
		f.Errorf("got %v, want a request to %s", err, want)
	}
}

func TestTheHostOfARegion(t *testing.T) {
	f := newFixture(t, 2)
	f.SetHostRegion(ocidouble.RegionInfo{Name: "xx-dedicated-1", Key: "XXA", Realm: "oc901", Domain: "realm.example"})
	for region, want := range map[string]string{
		"us-phoenix-1":      "https://iaas.us-phoenix-1.oraclecloud.com",
		"us-langley-1":      "https://iaas.us-langley-1.oraclegovcloud.com",
		"rack1.example.com": "https://iaas.rack1.example.com",
		"xx-dedicated-1":    "https://iaas.xx-dedicated-1.realm.example",
		"xx-elsewhere-1":    "https://iaas.xx-elsewhere-1.oraclecloud.com",
	} {
		f.open(f.inRegion(region))
		f.expectHost(want)
	}
}

func TestTheRealmIsAskedForAgainAfterAnOutageOfTheMetadata(t *testing.T) {
	f := newFixture(t, 2)
	f.SetHostRegion(ocidouble.RegionInfo{Name: "xx-dedicated-2", Key: "XXB", Realm: "oc902", Domain: "realm.example"})
	f.open(f.inRegion("xx-dedicated-2"))
	outage := f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
	_ = f.probe()
	outage.Remove()
	f.expectHost("https://iaas.xx-dedicated-2.realm.example")
}

func TestAnInstancePrincipalLogsInWithinItsRealm(t *testing.T) {
	f := newFixture(t, 2)
	f.SetHostRegion(ocidouble.RegionInfo{Name: "xx-dedicated-3", Key: "XXC", Realm: "oc903", Domain: "realm.example"})
	f.open("useInstancePrincipals: true")
	f.expectHost("https://iaas.xx-dedicated-3.realm.example")
}

func TestDualStackEndpoint(t *testing.T) {
	f := newFixture(t, 2)
	t.Setenv("OCI_DUAL_STACK_ENDPOINT_ENABLED", "true")
	f.open(f.inRegion(ocidouble.Region))
	f.expectHost("https://iaas.us-phoenix-1.ds.oci.oraclecloud.com")
}

func TestAPrivateCloudAppliance(t *testing.T) {
	f := newFixture(t, 2)
	const compartment = "ocid1.compartment.AK00000001.rack-1.abc"
	node := f.Launch(ocidouble.Instance{ID: "ocid1.instance.AK00000001.rack-1.abc", Compartment: compartment}).Node()
	f.open(strings.NewReplacer(ocidouble.Region, "rack1.example.com", ocidouble.Compartment, compartment).Replace(f.Config()))
	machine := f.expect(providers.Running, node).Machine
	if machine.ProviderID != node.Spec.ProviderID || len(machine.Addresses) == 0 || !inScope(machine.ProviderID, machine.Scope) {
		t.Errorf("got %+v", machine)
	}
}

func TestAPrivateCA(t *testing.T) {
	f := newFixture(t, 2)
	proxy := f.NewTLSProxy(t)
	f.ownHosts = append(f.ownHosts, proxy.Addr())
	config := strings.Replace(f.Config(), f.Proxy.URL(), proxy.URL(), 1)
	f.open(config)
	if err := f.probe().Err; err == nil || !strings.Contains(err.Error(), "unknown authority") {
		t.Errorf("without the CA: %v", err)
	}

	t.Setenv("OCI_DEFAULT_CERTS_PATH", writeFile(t, string(proxy.CertificatePEM())))
	f.open(config)
	if err := f.probe().Err; err != nil {
		t.Error(err)
	}

	t.Setenv("OCI_DEFAULT_CERTS_PATH", writeFile(t, "no certificate"))
	_, err := Type().New(t.Context(), providertest.NewOptions(t, writeFile(t, config)).Options)
	if err == nil || !strings.Contains(err.Error(), "$OCI_DEFAULT_CERTS_PATH") {
		t.Errorf("with a bad bundle: %v", err)
	}
}

func TestALoginThatHangsDelaysNoOtherShard(t *testing.T) {
	f := newFixture(t, 2)
	withKey := f.backend
	hang := f.Proxy.Add(faultproxy.Rule{Operation: "GET /opc/v2/identity/cert.pem", Fault: faultproxy.Hang()})
	f.open("useInstancePrincipals: true\nendpoint: " + f.Proxy.URL())
	hung := make(chan error)
	go func() { hung <- f.probe().Err }()
	f.eventually("the login hangs", func() bool { return hang.Hits() > 0 })

	withKey.Probe(t.Context(), func(e providers.Endpoint) {
		if e.Err != nil {
			t.Error(e.Err)
		}
	})
	hang.Remove()
	if err := <-hung; err != nil {
		t.Errorf("the other shard was answered only after this login had failed: %v", err)
	}
}

func TestARejectedTokenLoginIsReportedAsRejected(t *testing.T) {
	f := newFixture(t, 2)
	f.RevokeKeys()
	f.open("useInstancePrincipals: true\nendpoint: " + f.Proxy.URL())
	if err := f.probe().Err; !errors.Is(err, providers.ErrRejected) {
		t.Errorf("an instance principal: got %v, want ErrRejected", err)
	}

	for name, value := range map[string]string{
		"TOKEN_PATH": writeFile(t, ocidouble.PodToken), "RESOURCE_TYPE": "pod", "CLIENT_ID": ocidouble.ClientID, "CLIENT_SECRET": "wrong",
	} {
		t.Setenv("OCI_WORKLOAD_IDENTITY_"+name, value)
	}
	f.Proxy.ResetCalls()
	for range 2 { // The second backend is that of a reload.
		f.open(f.ConfigWithoutLogin() + "useWorkloadIdentity: true\nauth: {region: " + ocidouble.Region + "}")
		for range 2 {
			if err := f.probe().Err; !errors.Is(err, providers.ErrRejected) {
				t.Errorf("a wrong client secret: got %v, want ErrRejected", err)
			}
		}
	}
	if calls := slices.DeleteFunc(f.Proxy.Calls(), func(c faultproxy.Call) bool { return c.Path != "/oauth2/v1/token" }); len(calls) != 1 {
		t.Errorf("the wrong client secret was sent %d times, want once", len(calls))
	}
}

func TestAClientCertificate(t *testing.T) {
	f := newFixture(t, 2)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "[]") }))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	f.ownHosts = append(f.ownHosts, server.Listener.Addr().String())

	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, ocidouble.Key().Public(), ocidouble.Key())
	if err != nil {
		t.Fatal(err)
	}
	save := func(der []byte) string {
		return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	}
	t.Setenv("OCI_DEFAULT_CERTS_PATH", save(server.Certificate().Raw))
	t.Setenv("OCI_DEFAULT_CLIENT_CERTS_PATH", save(der))
	t.Setenv("OCI_DEFAULT_CLIENT_CERTS_PRIVATE_KEY_PATH", writeFile(t, ocidouble.KeyPEM()))
	f.open(strings.Replace(f.Config(), f.Proxy.URL(), server.URL, 1))
	if err := f.probe().Err; err != nil {
		t.Error(err)
	}
}
