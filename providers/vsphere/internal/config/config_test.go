package config

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/providertest"
)

// setup is what a test may change before the file is loaded.
type setup struct {
	shard  *providertest.Shard
	env    []string
	labels map[string]string
}

func newSetup(t *testing.T, config string, adjust ...func(*setup)) *setup {
	s := &setup{shard: providertest.NewOptions(t, writeFile(t, "vsphere.conf", config))}
	for _, f := range adjust {
		f(s)
	}
	return s
}

func (s *setup) load(ctx context.Context) (Config, error) {
	return Load(ctx, s.shard.Options, s.env, s.labels)
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectText(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("error = %v, want one with %q", err, text)
		}
	}
}

func load(t *testing.T, config string, adjust ...func(*setup)) Config {
	t.Helper()
	loaded, err := newSetup(t, config, adjust...).load(t.Context())
	check(t, err)
	return loaded
}

func secret(name string, data map[string]string) func(*setup) {
	raw := map[string][]byte{}
	for key, value := range data {
		raw[key] = []byte(value)
	}
	return func(s *setup) { s.shard.SetSecret("ns", name, raw) }
}

func variables(pairs ...string) func(*setup) {
	return func(s *setup) { s.env = pairs }
}

func sample(t testing.TB, name string) string {
	t.Helper()
	raw, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	return string(raw)
}

// summary gives a line to each vCenter, and one to the node settings.
func summary(s Config) []string {
	var lines []string
	for _, v := range s.VCenters {
		lines = append(lines, fmt.Sprintf("%s at %s as %s/%s insecure=%v %v %v x%d", v.Name, v.Address,
			v.Credentials.User, v.Credentials.Password, v.TLS.InsecureSkipVerify, configfile.SplitList(strings.Join(v.Datacenters, ",")), v.Families, v.Attempts))
	}
	rule := func(r AddressRule) string { return fmt.Sprintf("%s-%s %q", r.Subnets, r.Excludes, r.Network) }
	return append(lines, fmt.Sprint(rule(s.Nodes.Internal), " ", rule(s.Nodes.External), " ", s.Nodes.Categories))
}

func TestBothFormatsGiveTheSameSettings(t *testing.T) {
	want := []string{
		"east at vc1.test:8443 as east-user/global-password insecure=false [dc1 dc2] [IPv6 IPv4] x5",
		"fd00::1 at [fd00::1]:443 as global-user/own password insecure=true [dc3] [IPv4] x5",
		"vc0.test at vc0.test:8443 as global-user/global-password insecure=false [dc1 dc2] [IPv4] x5",
		`[10.0.0.0/8 fd00::/64]-[10.9.0.0/16] "Private Network" [192.0.2.0/24]-[192.0.2.9/32] "Public" {k8s-zone k8s-region}`,
	}
	untidy := strings.NewReplacer("\n", "  \r\n", ",", " , ", "ipv6", "IPv6", "port: 8443", `port: "8443"`)
	for _, name := range []string{"full.yaml", "full.ini"} {
		for how, text := range map[string]string{"clean": sample(t, name), "untidy": "\ufeff" + untidy.Replace(sample(t, name))} {
			t.Run(name+" "+how, func(t *testing.T) {
				s := newSetup(t, text)
				loaded, err := s.load(t.Context())
				check(t, err)
				if diff := cmp.Diff(want, summary(loaded)); diff != "" || len(s.shard.Warnings())+len(s.shard.Disabled()) > 0 {
					t.Error(diff, s.shard.Warnings(), s.shard.Disabled())
				}
			})
		}
	}
}

func TestEnvironment(t *testing.T) {
	const (
		file     = "global: {user: u, password: p}\nvcenter: {a: {server: a.test}}"
		fromFile = "a at a.test:443 as u/p insecure=false [] [IPv4] x3"
		noRules  = `[]-[] "" []-[] "" { }`
	)
	for name, tc := range map[string]struct {
		config    string
		env, want []string
	}{
		"connection variables leave the file's vCenters alone": {
			file, []string{"VSPHERE_USER=x", "VSPHERE_INSECURE=true", "VSPHERE_VCENTER_PORT=1", "VSPHERE_DATACENTER=x"}, []string{fromFile, noRules},
		},
		"they supply a login that the file lacks": {
			"vcenter: {a: {server: a.test}}", []string{"VSPHERE_USER=u", "VSPHERE_PASSWORD=p"}, []string{fromFile, noRules},
		},
		"they define a vCenter with no file": {
			"", []string{"VSPHERE_VCENTER=b", "VSPHERE_VCENTER_PORT=1", "VSPHERE_USER=x", "VSPHERE_PASSWORD=y=z", "VSPHERE_INSECURE=1", "VSPHERE_ROUNDTRIP_COUNT=2"},
			[]string{"b at b:1 as x/y=z insecure=true [] [IPv4] x2", noRules},
		},
		"a vCenter of the environment replaces the file's of that name": {
			file, []string{
				"VSPHERE_VCENTER_ONE=a", "VCENTER_ONE_SERVER=b.test", "VCENTER_ONE_PORT=2", "VCENTER_ONE_USERNAME=x", "VCENTER_ONE_INSECURE=true",
				"VCENTER_ONE_DATACENTERS=c, d", "VCENTER_ONE_ROUNDTRIP=7", "VCENTER_ONE_IP_FAMILY=ipv6",
			},
			[]string{"a at b.test:2 as x/p insecure=true [c d] [IPv6] x7", noRules},
		},
		"label and node variables reach every vCenter": {
			file + "\nlabels: {zone: old, region: r}", []string{
				"VSPHERE_LABEL_ZONE=z", "VSPHERE_NODES_INTERNAL_NETWORK_SUBNET_CIDR=10.0.0.0/8", "VSPHERE_NODES_EXTERNAL_VM_NETWORK_NAME=out",
			},
			[]string{fromFile, `[10.0.0.0/8]-[] "" []-[] "out" {z r}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, summary(load(t, tc.config, variables(tc.env...)))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCredentialSources(t *testing.T) {
	login := func(user string) map[string]string {
		return map[string]string{"vc.test.username": user + "\n", "vc.test.password": "pw\n"}
	}
	directory := filepath.Dir(writeFile(t, "vc.test.username", "directory"))
	check(t, os.WriteFile(filepath.Join(directory, "vc.test.password"), []byte("pw"), 0o600))
	const shared = "secretName: shared, secretNamespace: ns, "
	for name, tc := range map[string]struct {
		global, entry string
		adjust        func(*setup)
		want          string
	}{
		"inline":                         {want: "inline/pw"},
		"the global Secret beats inline": {global: shared, want: "shared/pw"},
		"the directory beats the Secret": {global: shared + "secretsDirectory: " + directory, want: "directory/pw"},
		"unless it does not exist":       {global: shared + "secretsDirectory: " + directory + "/none", want: "shared/pw"},
		"the entry's Secret beats all":   {global: shared + "secretsDirectory: " + directory, entry: "secretName: own, secretNamespace: ns", want: "own/pw"},
		"half a Secret reference":        {global: shared, entry: "secretName: own", want: "shared/pw"},
		"a Secret named by variables":    {adjust: variables("VSPHERE_SECRET_NAME=own", "VSPHERE_SECRET_NAMESPACE=ns"), want: "own/pw"},
		"a Secret for other servers":     {global: shared, adjust: secret("shared", map[string]string{"other.username": "x"}), want: "inline/pw"},
		"one newline is trimmed, and no more": {
			global: shared, want: "u/ a\\b \n", adjust: secret("shared", map[string]string{"VC.test.username": "u", "VC.test.password": " a\\b \n\n"}),
		},
		"files saved on Windows": {
			global: shared, want: "u/pw",
			adjust: secret("shared", map[string]string{"vc.test.username": "\ufeffu\r\n", "vc.test.password": "\xff\xfep\x00w\x00\r\x00\n\x00"}),
		},
		"Latin-1 for another server": {global: shared, adjust: secret("shared", map[string]string{"other.password": "\xe4"}), want: "inline/pw"},
		"the form with suffixes trims no password": {
			global: shared, want: "u/pw\n",
			adjust: secret("shared", map[string]string{"server_a.b": "vc.test\n", "username_a.b": "u", "password_a.b": "pw\n", "ca.crt": "x"}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			adjust := []func(*setup){secret("shared", login("shared")), secret("own", login("own"))}
			if tc.adjust != nil {
				adjust = append(adjust, tc.adjust)
			}
			config := fmt.Sprintf("global: {user: inline, password: pw, %s}\nvcenter: {tenant: {server: vc.test, %s}}", tc.global, tc.entry)
			if got := load(t, config, adjust...).VCenters[0].Credentials; got.User+"/"+got.Password != tc.want {
				t.Errorf("logs in as %q/%q, want %q", got.User, got.Password, tc.want)
			}
		})
	}
}

func TestEveryFaultIsListedByKey(t *testing.T) {
	const useSecret = "global: {server: vc.test, secretName: creds, secretNamespace: ns}"
	for name, tc := range map[string]struct {
		config string
		adjust func(*setup)
		want   []string
	}{
		"an empty file": {"", variables(), []string{"vsphere.conf: no vCenter"}},
		"YAML": {
			"vcenter:\n  a: {password: hunter2, port: 99999}\n  b: {server: 'https://u:hunter2@b'}\n" +
				"  c: {server: c, password: hunter2, thumbprint: hunter2, caFile: /no/such, ipFamily: [ipv5]}\nnodes: {internalNetworkSubnetCidr: 10.0.0.0/33}",
			variables("VSPHERE_INSECURE=hunter2"),
			[]string{
				"vcenter.a.server", "vcenter.a.port", "vcenter.b.server", "vcenter.c: has no complete credentials", "vcenter.c.thumbprint",
				"vcenter.c.caFile", "vcenter.c.ipFamily", "nodes.internalNetworkSubnetCidr", "$VSPHERE_INSECURE",
			},
		},
		"INI": {
			"[Global]\nuser = u\npassword = hunter2\\x\n[VirtualCenter \"c\"]\nip-family = ipv5\n[Nodes]\nexclude-external-network-subnet-cidr = x", variables(),
			[]string{"line 3", `VirtualCenter "c".ip-family`, "Nodes.exclude-external-network-subnet-cidr"},
		},
		"a missing Secret":     {useSecret, variables(), []string{"global.secretName", "Secret ns/creds", "not found"}},
		"an incomplete Secret": {useSecret, secret("creds", map[string]string{"vc.test.password": "hunter2"}), []string{"Secret ns/creds needs both vc.test.username"}},
		"a password in Latin-1": {
			useSecret, secret("creds", map[string]string{"vc.test.username": "u", "vc.test.password": "hunter2\xe4"}),
			[]string{`"vc.test.password" of Secret ns/creds is not valid UTF-8`},
		},
		"a bad manager URL":    {useSecret, secret("creds", map[string]string{"vc.test.vc-session-manager-url": "hunter2"}), []string{"vc-session-manager-url"}},
		"a broken certificate": {"global: {server: a, user: '-----BEGIN CERTIFICATE-----', password: hunter2}", variables(), []string{"PEM"}},
		"a bad node label": {
			"global: {server: a, user: u, password: hunter2}", func(s *setup) { s.labels = map[string]string{"a b": ""} }, []string{"--node-labels"},
		},
		"a missing file": {"", func(s *setup) { s.shard.Options.ConfigPath += ".none" }, []string{"vsphere.conf.none"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSetup(t, tc.config, tc.adjust)
			_, err := s.load(t.Context())
			expectText(t, err, tc.want...)
			if said := fmt.Sprint(err, s.shard.Warnings()); strings.Contains(said, "hunter2") {
				t.Errorf("a secret shows in: %s", said)
			}
		})
	}
}

func TestDoubtsAreWarnings(t *testing.T) {
	s := newSetup(t, "global: {server: a, user: u, password: p, ca-file: /x}\nlabels: {zone: z}\nnodes: {internalVmNetworkName: VM\u00a0Network}")
	loaded, err := s.load(t.Context())
	check(t, err)
	expectText(t, fmt.Errorf("%s", s.shard.Warnings()), `did you mean "caFile"`, "zones are off", "internalVmNetworkName: holds a no-break space")
	if loaded.Nodes.Categories != (Categories{}) {
		t.Errorf("zones are on, with %v", loaded.Nodes.Categories)
	}
}

// onlyConfig keeps the paths in a fuzzed file away from the disk.
type onlyConfig []byte

func (c onlyConfig) File(path string) ([]byte, error) {
	if path == "fuzzed" {
		return c, nil
	}
	return nil, fs.ErrNotExist
}

func (onlyConfig) Directory(string) (map[string][]byte, error) { return nil, fs.ErrNotExist }

func (onlyConfig) Secret(context.Context, string, string) (map[string][]byte, error) {
	return nil, fs.ErrNotExist
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(sample(f, "full.yaml")))
	f.Add([]byte(sample(f, "full.ini")))
	f.Fuzz(func(t *testing.T, raw []byte) {
		opts := providers.Options{ConfigPath: "fuzzed", Inputs: onlyConfig(raw), Warn: func(string) {}, Disable: func(string, error) {}}
		loaded, err := Load(t.Context(), opts, nil, nil)
		if err != nil {
			return
		}
		if len(loaded.VCenters) == 0 {
			t.Fatal("accepted with no vCenter")
		}
		for _, v := range loaded.VCenters {
			if v.Name == "" || v.Attempts < 1 || len(v.Families) == 0 || v.Credentials == (Credentials{}) {
				t.Fatalf("accepted %+v", v)
			}
		}
	})
}
