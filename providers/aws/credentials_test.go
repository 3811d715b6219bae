package aws

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestWhoseCredentialsAreUsed(t *testing.T) {
	for name, setUp := range map[string]func(f *fixture, other *ec2double.Account) string{
		"CredentialsFile wins over the environment": func(f *fixture, other *ec2double.Account) string {
			f.t.Setenv("AWS_PROFILE", "absent")
			f.t.Setenv("AWS_CONFIG_FILE", writeFile(f.t, "[default]\nrole_arn = "+f.AddRole("own")+"\nsource_profile = default\n"))
			return "CredentialsFile = " + writeFile(f.t, other.CredentialsFile(""))
		},
		"Profile picks from CredentialsFile": func(f *fixture, other *ec2double.Account) string {
			return "Profile = west\nCredentialsFile = " + writeFile(f.t, f.CredentialsFile("")+other.CredentialsFile("west"))
		},
		"Profile picks from the shared file": func(f *fixture, other *ec2double.Account) string {
			f.t.Setenv("AWS_SHARED_CREDENTIALS_FILE", writeFile(f.t, other.CredentialsFile("west")))
			return "Profile = west"
		},
		"RoleARN": func(_ *fixture, other *ec2double.Account) string { return "RoleARN = " + other.AddRole("ccm") },
		"a profile that assumes a role": func(f *fixture, other *ec2double.Account) string {
			return "CredentialsFile = " + writeFile(f.t, f.CredentialsFile("base")+"[default]\nsource_profile = base\nrole_arn = "+other.AddRole("ccm"))
		},
		"web identity": func(f *fixture, other *ec2double.Account) string {
			f.t.Setenv("AWS_ACCESS_KEY_ID", "")
			f.t.Setenv("AWS_ROLE_ARN", other.AddRole("ccm"))
			f.t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", writeFile(f.t, "token"))
			return ""
		},
		"the host's role": func(f *fixture, other *ec2double.Account) string {
			f.onEC2().Attach(other, ec2double.Instance{})
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			other := f.server.Account(otherAccount)
			// A call that ignored the file's endpoints would miss the proxy.
			t.Setenv("AWS_ENDPOINT_URL", f.server.URL())
			f.open(f.Config(setUp(f, other)))
			f.expectCalls(nil)

			results := f.expect(known(other.Launch(ec2double.Instance{}), f.Launch(ec2double.Instance{})), providers.Running, providers.NotFound)
			expectEqual(t, "searched", []string{other.Scope()}, results[1].Searched)
			guarded := map[string]int{}
			for _, call := range f.shard.Calls() {
				guarded[call.Operation]++
				expectEqual(t, call.Operation+" is a write", false, call.Write)
			}
			expectEqual(t, "guarded calls", f.server.Calls(), guarded)
			f.expectCalls(guarded)
		})
	}
}

func TestRoleIsAssumedOnceWithTheSourceHeaders(t *testing.T) {
	const source = "arn:aws:eks:us-east-1:111111111111:cluster/demo"
	f := newFixture(t)
	f.open(f.Config("RoleARN = "+f.server.Account(otherAccount).AddRole("ccm"), "SourceARN = "+source))
	must(t, f.probe().Err)
	must(t, f.probe().Err)
	header := f.proxy.Calls("AssumeRole")[0].Header
	expectEqual(t, "headers", []string{otherAccount, source}, []string{header.Get("X-Amz-Source-Account"), header.Get("X-Amz-Source-Arn")})
	f.expectCalls(map[string]int{"AssumeRole": 1, getIdentity: 1, describeInstances: 2})
}

func TestRejection(t *testing.T) {
	for name, refuse := range map[string]func(f *fixture, refused bool){
		"an invalid key":                 func(f *fixture, refused bool) { f.Reject(refused) },
		"no right to describe instances": func(f *fixture, refused bool) { f.Deny(describeInstances, refused) },
		"no right to assume the role":    func(f *fixture, refused bool) { f.Deny("AssumeRole", refused) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if strings.Contains(name, "role") {
				f.open(f.Config("RoleARN = " + f.AddRole("ccm")))
			}
			queries := known(f.Launch(ec2double.Instance{}))
			refuse(f, true)
			for _, err := range []error{f.probe().Err, f.expect(queries, providers.Unknown)[0].Err} {
				if !errors.Is(err, providers.ErrRejected) {
					t.Errorf("error is %v, want ErrRejected", err)
				}
			}
			refuse(f, false)
			must(t, f.probe().Err)
			f.expect(queries, providers.Running)
		})
	}
}

func TestRevokedRoleSessionIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.open(f.Config("RoleARN = " + f.AddRole("ccm")))
	must(t, f.probe().Err)
	revoked := f.proxy.Calls(describeInstances)[0].Caller
	f.proxy.Add(faultproxy.Rule{
		Match: func(c faultproxy.Call) bool { return c.Caller == revoked },
		Fault: faultproxy.EC2Error(http.StatusForbidden, "UnauthorizedOperation", "revoked"),
	})
	expectError(t, f.probe().Err, "revoked")
	must(t, f.probe().Err)
}

func TestErrorsHoldNoSecret(t *testing.T) {
	const secret = "hunter2"
	f := newFixture(t)
	f.inject("", faultproxy.EC2Error(http.StatusForbidden, "SignatureDoesNotMatch", "It does not match.\n\nx-amz-security-token:"+secret))
	echoed := f.probe().Err

	f.open(f.Config("CredentialsFile = " + writeFile(t, "[default]\ncredential_process = echo "+secret+"\n")))
	for want, err := range map[string]error{"SignatureDoesNotMatch": echoed, "credential_process": f.probe().Err} {
		if err == nil || strings.Contains(err.Error(), secret) || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want %s and no secret", err, want)
		}
	}
}

func TestBadCredentialSettingsDisableTheShard(t *testing.T) {
	f := newFixture(t)
	file := func(content string) string { return "CredentialsFile = " + writeFile(t, content) }
	for setting, want := range map[string]string{
		"CredentialsFile = /nonexistent/keys":                "Global.CredentialsFile",
		"Profile = absent":                                   `profile "absent"`,
		file(f.CredentialsFile("west")):                      `profile "default"`,
		file("[default]\nregion = us-east-1\n"):              "holds no credentials",
		file("[default]\naws_secret_access_key = hunter2\n"): `profile "default"`,
		file("\xff\xfe[\x00d\x00"):                           "UTF-16",
		file("\uFEFF" + f.CredentialsFile("")):               "byte order mark",
	} {
		_, err := Type().New(t.Context(), providertest.NewOptions(t, writeFile(t, f.Config(setting))).Options)
		expectError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error holds the secret: %v", err)
		}
	}
}

func TestFilesThatTheSDKOpensHaveLimits(t *testing.T) {
	pipe, large := filepath.Join(t.TempDir(), "pipe"), writeFile(t, strings.Repeat("#", 1<<20+1))
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ variable, path, want string }{
		{"AWS_SHARED_CREDENTIALS_FILE", pipe, pipe + " is a pipe"},
		{"AWS_CONFIG_FILE", large, large + " exceeds the limit of 1 MiB"},
		{"AWS_CONFIG_FILE", writeFile(t, "[default]\nca_bundle = "+pipe), pipe + " is a pipe"},
		{"AWS_CA_BUNDLE", pipe, pipe + " is a pipe"},
		{"AWS_WEB_IDENTITY_TOKEN_FILE", large, large + " exceeds the limit of 1 MiB"},
	} {
		t.Run(tc.variable, func(t *testing.T) {
			f := newFixture(t)
			t.Setenv(tc.variable, tc.path)
			_, err := Type().New(t.Context(), providertest.NewOptions(t, writeFile(t, f.Config())).Options)
			expectError(t, err, tc.want)
		})
	}
}

type watchedInputs struct {
	providers.Inputs
	paths []string
}

func (w *watchedInputs) File(path string) ([]byte, error) {
	w.paths = append(w.paths, path)
	return w.Inputs.File(path)
}

func TestCredentialFilesAreWatched(t *testing.T) {
	f := newFixture(t)
	own := writeFile(t, f.CredentialsFile(""))
	for setting, want := range map[string][]string{
		"":                         {"/nonexistent/aws/credentials", "/nonexistent/aws/config"},
		"CredentialsFile = " + own: {own},
	} {
		shard := providertest.NewOptions(t, writeFile(t, f.Config(setting)))
		inputs := &watchedInputs{Inputs: shard.Options.Inputs}
		shard.Options.Inputs = inputs
		shard.Open(Type())
		expectEqual(t, "files read", slices.Insert(want, 0, shard.Options.ConfigPath), inputs.paths)
		expectEqual(t, "warnings", nil, shard.Warnings())
	}
}

func TestOverrideIsSignedAsToldAndTrustsTheCABundle(t *testing.T) {
	f := newFixture(t)
	secure := faultproxy.NewForTest(t, faultproxy.Options{Handler: f.server, TLS: true})
	config := "[Global]\nRegion = us-east-1\n[ServiceOverride \"a\"]\nService = EC2\nRegion = us-east-1\nSigningRegion = mars-1\nSigningName = compute\nURL = " + secure.URL()
	t.Setenv("AWS_ENDPOINT_URL_EC2", f.URL)
	f.open(config)
	expectError(t, f.probe().Err, "certificate")

	t.Setenv("AWS_CA_BUNDLE", writeFile(t, string(secure.CertificatePEM())))
	f.open(config)
	must(t, f.probe().Err)
	if got := secure.Calls(describeInstances)[0].Header.Get("Authorization"); !strings.Contains(got, "/mars-1/compute/aws4_request") {
		t.Errorf("the call is signed as %s", got)
	}
}
