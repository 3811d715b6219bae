package gce

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/chartschema"
	"github.com/multiccm/multiccm/test/harness/gcedouble"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

func (f *fixture) workloadIdentity(token string) string {
	return writeFile(f, fmt.Sprintf(`{"type":"external_account","audience":"pool","subject_token_type":"urn:ietf:params:oauth:token-type:jwt",`+
		`"token_url":%q,"credential_source":{"file":%q}}`, f.TokenURL(), writeFile(f, token)))
}

func TestLogins(t *testing.T) {
	f := newFixture(t)
	key := writeFile(t, fmt.Sprintf(`{"type":"service_account","client_email":"ccm@example.com","token_uri":%q,"private_key":%q}`, f.TokenURL(), ocidouble.KeyPEM()))
	t.Setenv(credentialsVariable, f.workloadIdentity(gcedouble.SubjectToken))
	for line, want := range map[string]string{
		"":                          "Metadata ListInstances",
		"token-url = nil":           "Token ListInstances",
		"credentials-file = " + key: "Token ListInstances",
		"project-id = " + gcedouble.ProjectNumber:   "Metadata GetProject ListInstances",
		"project-id =\nlocal-zone =":                "Metadata Metadata Metadata ListInstances",
		"token-url = " + f.TokenURL() + "/exchange": "Metadata Token ListInstances",
	} {
		f.open(f.Config(line))
		state := f.probe()
		var calls []string
		for _, call := range f.shard.Calls() {
			calls = append(calls, call.Operation)
		}
		if state.Err != nil || state.Scope != "gce/"+gcedouble.Project || strings.Join(calls, " ") != want {
			t.Errorf("with %q, the probe gives %+v after the calls %q", line, state, calls)
		}
	}
	f.open(f.Config("credentials-file = " + f.workloadIdentity("hunter2")))
	if err := f.probe().Err; !errors.Is(err, providers.ErrRejected) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a wrong token, got %v", err)
	}
}

func TestBadFilesAndKeysWithoutEffect(t *testing.T) {
	f := newFixture(t, "node-tags = a", "node-tags = b")
	if warnings := fmt.Sprint(f.shard.Warnings()); !strings.Contains(warnings, "--stock-ccm: node-tags") {
		t.Errorf("the warnings are %s", warnings)
	}
	for line, want := range map[string]string{
		"project-id = a/../hunter2":                     "project-id: must be",
		"local-zone = europe-west1":                     "local-zone: must be the name of a zone",
		"stack-type = hunter2":                          "stack-type: must be",
		"token-url = hunter2":                           "token-url: must be a URL",
		"api-endpoint = hunter2":                        "api-endpoint: must be a URL",
		"credentials-file = " + writeFile(t, "hunter2"): "must be the JSON file",
	} {
		_, err := Type().New(t.Context(), providertest.NewOptions(t, writeFile(t, f.Config(line))).Options)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestTheChartSchemaIsCurrent(t *testing.T) {
	chartschema.Expect(t, "gce", chartschema.Of[configFile]())
}
