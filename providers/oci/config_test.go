package oci

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

func (f *fixture) expectLogin(how, config string, asksMetadata bool) {
	f.Helper()
	f.Proxy.ResetCalls()
	f.open(config)
	f.expect(providers.Running, f.Launch(ocidouble.Instance{}).Node())
	if state, asked := f.probe(), f.Proxy.Count("GET /opc/v2/instance/") > 0; state.Err != nil || state.Scope != ocidouble.Scope || asked != asksMetadata {
		f.Errorf("%s: the probe gives %+v, after the calls %v", how, state, f.Proxy.Counts())
	}
}

func TestEveryWayToLogIn(t *testing.T) {
	f := newFixture(t, 100)
	f.expectLogin("an API key", f.Config(), false)
	f.expectLogin("a file from Windows", "\ufeff"+strings.ReplaceAll(f.Config(), "\n", "\r\n"), false)
	f.expectLogin("a region's short key", strings.Replace(f.Config(), ocidouble.Region, "PHX", 1), false)
	f.expectLogin("the host's region", strings.Replace(f.Config(), "  region: "+ocidouble.Region+"\n", "", 1), true)

	//nolint:staticcheck // It is the form that OCI's own instructions produce.
	block, err := x509.EncryptPEMBlock(rand.Reader, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(ocidouble.Key()), []byte("phrase"), x509.PEMCipherAES128)
	if err != nil {
		t.Fatal(err)
	}
	head, _, _ := strings.Cut(f.Config(), "  key: |")
	for _, key := range []string{"passphrase", "key_passphrase"} {
		f.expectLogin(key, fmt.Sprintf("%s  key: %q\n  %s: phrase\n", head, pem.EncodeToMemory(block), key), false)
	}

	f.expectLogin("an instance principal", "useInstancePrincipals: true\nendpoint: "+f.Proxy.URL(), true)
	f.expectLogin("the deprecated keys", f.ConfigWithoutLogin()+"auth: {useInstancePrincipals: true}", true)

	workload := f.ConfigWithoutLogin() + "useWorkloadIdentity: true\nauth: {region: " + ocidouble.Region + "}"
	for name, value := range map[string]string{
		"TOKEN_PATH": writeFile(t, ocidouble.PodToken+"\n"), "RESOURCE_TYPE": "pod", "CLIENT_ID": ocidouble.ClientID, "CLIENT_SECRET": ocidouble.ClientSecret,
	} {
		t.Setenv("OCI_WORKLOAD_IDENTITY_"+name, value)
	}
	f.expectLogin("a workload identity", workload, false)
	t.Setenv("OCI_WORKLOAD_IDENTITY_CLIENT_SECRET", "wrong-s3cret")
	f.open(workload)
	if err := f.probe().Err; err == nil || !strings.Contains(err.Error(), "401") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("a wrong client secret gives %v", err)
	}
	t.Setenv("OCI_WORKLOAD_IDENTITY_USE_INSTANCE_PRINCIPAL_FOR_TOKEN_EXCHANGE", "true")
	f.expectLogin("a workload identity that the host vouches for", workload, true)
}

func TestALoginOutlastsMetadataThatIsDown(t *testing.T) {
	f := newFixture(t, 100)
	f.open("useInstancePrincipals: true\nendpoint: " + f.Proxy.URL())
	outage := f.Proxy.Add(faultproxy.Rule{Fault: faultproxy.CutBefore()})
	if err := f.probe().Err; err == nil || !strings.Contains(err.Error(), "instance metadata") {
		t.Errorf("got %v", err)
	}
	outage.Remove()
	if err := f.probe().Err; err != nil {
		t.Error(err)
	}
}

func noVariables(string) string { return "" }

func TestEveryFaultIsListedByKey(t *testing.T) {
	for config, keys := range map[string]string{
		"":                    "auth.tenancy auth.user auth.fingerprint auth.key",
		"auth: {key: s3cret}": "auth.key:",
		"auth: {region: us phoenix, tenancy: s3cret}\ncompartment: s3cret\nvcn: ocid1.subnet.oc1.phx.a": "auth.region auth.tenancy: compartment: vcn:",
		"useInstancePrincipals: true\nuseWorkloadIdentity: true":                                        "useWorkloadIdentity:",
		"useWorkloadIdentity: true": "DOMAIN_URL RESOURCE_TYPE CLIENT_ID",
		"useInstancePrincipals: sure\nrateLimiter: {rateLimitQPSRead: '2,5'}":                          "useInstancePrincipals: rateLimiter.rateLimitQPSRead",
		"useInstancePrincipals: true\nrateLimiter: {rateLimitQPSRead: -1}\nendpoint: iaas.example.com": "rateLimiter: endpoint:",
	} {
		_, err := loadSettings(providertest.NewOptions(t, writeFile(t, config)).Options, noVariables)
		for key := range strings.FieldsSeq(keys) {
			if err == nil || !strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%q: got %v, want %s named and no secret", config, err, key)
			}
		}
	}
}

func TestASyntaxErrorIsNotBuriedUnderMissingKeys(t *testing.T) {
	_, err := loadSettings(providertest.NewOptions(t, writeFile(t, "auth:\n\tregion: phx")).Options, noVariables)
	if err == nil || !strings.Contains(err.Error(), "not valid YAML") || strings.Contains(err.Error(), "is needed") {
		t.Errorf("got %v", err)
	}
}

func TestAWholeStockFileLoads(t *testing.T) {
	shard := providertest.NewOptions(t, "testdata/stock.yaml")
	s, err := loadSettings(shard.Options, noVariables)
	if err != nil || s.budget.PerSecond != 12.5 || s.budget.Burst != 7 || s.region != "us-ashburn-1" || s.compartment != "ocid1.compartment.oc1..cluster" {
		t.Errorf("got %+v, %v", s, err)
	}
	if warnings := shard.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "loadBalancer: has no effect") {
		t.Errorf("got the warnings %q", warnings)
	}
}

func TestFlexCIDRsAreRefusedByName(t *testing.T) {
	for value, refused := range map[string]bool{"true": true, "True": true, "1": true, "false": false, "": false} {
		t.Setenv("ENABLE_FLEX_CIDR_CONTROLLER", value)
		_, err := loadSettings(providertest.NewOptions(t, "testdata/stock.yaml").Options, os.Getenv)
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "ENABLE_FLEX_CIDR_CONTROLLER") {
			t.Errorf("%q: got %v", value, err)
		}
	}
}
