package azure

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/armdouble"
	"github.com/multiccm/multiccm/test/harness/chartschema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func certificatePEM() string {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
}

func TestLogins(t *testing.T) {
	f := newFixture(t)
	client := fmt.Sprintf(`"useManagedIdentityExtension":false,"aadClientId":%q`, armdouble.ClientID)
	tokenFile := writeFile(t, armdouble.FederatedToken)
	for _, members := range []string{
		fmt.Sprintf(`"aadClientSecret":%q`, armdouble.ClientSecret),
		fmt.Sprintf(`"aadClientCertPath":%q`, writeFile(t, certificatePEM())),
		fmt.Sprintf(`"useFederatedWorkloadIdentityExtension":true,"aadFederatedTokenFile":%q`, tokenFile),
	} {
		f.Login.ResetCalls()
		f.open(f.Config(client, members))
		if state := f.probe(); state.Err != nil || state.Scope != "azure/"+f.Subscription || f.Login.Count() == 0 {
			t.Errorf("with %s, the probe gives %+v", members, state)
		}
	}

	wrong := f.Config(client, `"aadClientSecret":"hunter2"`)
	f.open(wrong)
	if err := f.probe().Err; !errors.Is(err, providers.ErrRejected) || !strings.Contains(err.Error(), "AADSTS7000215") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong secret, got %v", err)
	}
	t.Setenv(tokenFileVariable, tokenFile)
	f.open(wrong)
	if err := f.probe().Err; err != nil {
		t.Errorf("with the variable of workload identity, got %v", err)
	}
}

func TestTheFileMayBeYAMLInAnyCaseOrInASecret(t *testing.T) {
	f := newFixture(t)
	asYAML := string(must(yaml.JSONToYAML([]byte(f.Config()))))
	for _, text := range []string{asYAML, strings.Replace(asYAML, "subscriptionId", "SubscriptionID", 1), "\ufeff" + strings.ReplaceAll(f.Config(), `,"`, ",\r\n\t\"")} {
		f.open(text)
		if err, warnings := f.probe().Err, f.shard.Warnings(); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "subnetName, vnetName") {
			t.Errorf("got %v and the warnings %q for:\n%s", err, warnings, text)
		}
	}

	shard := providertest.NewOptions(t, "")
	shard.Options.HasStockCCM = true
	shard.SetSecret("kube-system", "azure", map[string][]byte{"cloud-config": []byte(f.Config(`"routeTabelName":"hunter2"`))})
	s, err := loadSettings(t.Context(), shard.Options, configSecret{"kube-system", "azure", "cloud-config"})
	if warnings := fmt.Sprint(shard.Warnings()); err != nil || s.subscription != f.Subscription || !strings.Contains(warnings, `did you mean "routeTableName"`) || strings.Contains(warnings, "vnetName") {
		t.Errorf("from a Secret, got %v and the warnings %s", err, warnings)
	}
}

func TestBadFiles(t *testing.T) {
	f := newFixture(t)
	for members, want := range map[string]string{
		`"cloud":"AzurePubicCloud","resourceManagerEndpoint":""`: "cloud: must be AzurePublicCloud",
		`"cloud":"AzureStackCloud"`:                              "Azure Stack is not supported",
		`"subscriptionId":"hunter2"`:                             "subscriptionId: must be the ID",
		`"resourceGroup":"a/../hunter2"`:                         "resourceGroup: must be a name",
		`"SUBSCRIPTIONID":"hunter2"`:                             "two spellings",
		`"networkResourceTenantID":"hunter2"`:                    "another tenant",
		`"useManagedIdentityExtension":"hunter2"`:                "useManagedIdentityExtension: must be",
		`"useManagedIdentityExtension":false`:                    "there is no login",
		`"useFederatedWorkloadIdentityExtension":true`:           "aadFederatedTokenFile: is missing",
	} {
		_, err := Type().New(t.Context(), providertest.NewOptions(t, writeFile(t, f.Config(members))).Options)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
	f.open(f.Config(`"cloud":"AzureChinaCloud"`))
	if err := f.probe().Err; !strings.Contains(fmt.Sprint(err), "does not list the cloud") {
		t.Errorf("with an endpoint of another cloud, got %v", err)
	}
}

func TestTheChartSchemaIsCurrent(t *testing.T) {
	schema := chartschema.Of[configFile]()
	schema.AdditionalProperties = nil // The stock CCM's load balancers have many more keys.
	chartschema.Expect(t, "azure", schema)
}
