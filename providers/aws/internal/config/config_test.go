package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/internal/configfile"
	"github.com/multiccm/multiccm/providers/providertest"
)

func parseText(text string) (Config, *configfile.Report) {
	report := configfile.NewReport("cloud.conf")
	return parse(report, []byte(text)), report
}

func sample(t testing.TB) string {
	t.Helper()
	raw, err := os.ReadFile("testdata/full.conf")
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

func expectConfig(t *testing.T, text string, want Config) {
	t.Helper()
	got, report := parseText(text)
	if report.Err() != nil || len(report.Warnings()) > 0 {
		t.Fatalf("faults %v, warnings %q", report.Err(), report.Warnings())
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Config{}), cmpopts.EquateEmpty(), cmp.Transformer("text", (*regexp.Regexp).String)); diff != "" {
		t.Errorf("config (-want +got):\n%s", diff)
	}
}

func TestEveryKeyHoweverTheFileIsSaved(t *testing.T) {
	want := Config{
		Region: "us-west-2", VPC: "vpc-0123", SubnetID: "subnet-0123", ClusterID: "demo", LegacyClusterTag: true,
		Profile: "west", CredentialsFile: "/etc/aws/credentials", RouteTableID: "rtb-0123",
		Role:          Role{ARN: "arn:aws:iam::111122223333:role/ccm", Account: "111122223333", SourceARN: "arn:aws:eks:us-west-2:111122223333:cluster/demo"},
		Families:      []v1.IPFamily{v1.IPv6Protocol, v1.IPv4Protocol},
		TopologyTypes: regexp.MustCompile("^g6"),
		LoadBalancers: LoadBalancers{
			DisableSecurityGroupIngress: true, ElbSecurityGroup: "sg-0123", ProbeMode: "Shared",
			NLBSecurityGroupMode: "Managed", SharedProbePort: 10999, SharedProbePath: "/livez",
		},
		overrides: map[overrideKey]Override{{ServiceELBv2, "us-west-2"}: {URL: "https://elb.example", SigningRegion: "us-west-1", SigningName: "balancers"}},
	}
	for name, edit := range map[string][]string{
		"clean":                     nil,
		"BOM and CRLF":              {"[Global]", "\uFEFF[Global]", "\n", "\r\n"},
		"trailing spaces":           {"\n", " \t\n"},
		"families in a list":        {"ipv6\nNodeIPFamilies = ipv4", "IPv6 , IPV4"},
		"a quoted port":             {"10999", `"10999"`},
		"names in another case":     {"Global", "global", "VPC", "vpc", "RoleARN", "rolearn"},
		"a region in upper case":    {"Region = us-west-2", "Region = US-WEST-2"},
		"a Local Zone for a region": {"]\nRegion = us-west-2", "]\nZone = us-west-2-lax-1a"},
	} {
		t.Run(name, func(t *testing.T) { expectConfig(t, strings.NewReplacer(edit...).Replace(sample(t)), want) })
	}
}

func TestDefaults(t *testing.T) {
	expectConfig(t, "", Config{
		Families:      []v1.IPFamily{v1.IPv4Protocol},
		TopologyTypes: regexp.MustCompile(`^(hpc|trn|p)[0-9]`),
		LoadBalancers: LoadBalancers{ProbeMode: "ServiceNodePort", SharedProbePort: 10256, SharedProbePath: "/healthz"},
	})
}

func TestZoneOverridesRegion(t *testing.T) {
	cfg, report := parseText("[Global]\nRegion = us-east-1\nZone = us-gov-west-1a")
	if cfg.Region != "us-gov-west-1" || len(report.Warnings()) != 1 {
		t.Errorf("region %q, warnings %q", cfg.Region, report.Warnings())
	}
}

func override(label, service, url string) string {
	return "\n[ServiceOverride \"" + label + "\"]\nService = " + service + "\nRegion = r-1\nSigningRegion = r-1\nURL = " + url
}

func expectMentions(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no mention of %s in:\n%s", want, text)
		}
	}
	if strings.Contains(text, "hunter2") {
		t.Errorf("a value is quoted in:\n%s", text)
	}
}

func TestEveryFaultIsListed(t *testing.T) {
	_, report := parseText(`[Global]
Region = hunter2/1
RoleARN = hunter2
KubernetesClusterID = a
KubernetesClusterTag = hunter2
NodeIPFamilies = ipv5
SupportedTopologyInstanceTypePattern = (hunter2
DisableSecurityGroupIngress = hunter2
[ServiceOverride "bare"]` + override("a", "EC2", "https://user:hunter2@host") + override("b", "EC2", "https://host") + override("c", "STS", "host:443"))
	_, zone := parseText("[Global]\nZone = hunter2")
	if report.Err() == nil || zone.Err() == nil {
		t.Fatalf("faults are %v and %v", report.Err(), zone.Err())
	}
	expectMentions(t, report.Err().Error()+zone.Err().Error(), "cloud.conf", "Global.Region", "Global.Zone", "Global.RoleARN", "Global.KubernetesClusterTag",
		"Global.NodeIPFamilies", "Global.SupportedTopologyInstanceTypePattern", "Global.DisableSecurityGroupIngress",
		`"bare".Service`, `"bare".Region`, `"bare".URL`, `"bare".SigningRegion`, `"a".URL`, `repeats the Service and Region of ServiceOverride "a"`, `"c".URL`)
}

func TestWhatTheStockCCMStartsWithOnlyWarns(t *testing.T) {
	cfg, report := parseText(`[Global]
Regoin = us-east-1
SourceARN = hunter2
NLBSecurityGroupMode = hunter2
ClusterServiceLoadBalancerHealthProbeMode = hunter2
ClusterServiceSharedLoadBalancerHealthProbePort = 70000` + override("typo", "EC3", "https://host") + override("kms", "KMS", "host"))
	if report.Err() != nil || len(cfg.overrides) > 0 {
		t.Errorf("faults %v, overrides %v", report.Err(), cfg.overrides)
	}
	expectMentions(t, strings.Join(report.Warnings(), "\n"), "did you mean", "Global.SourceARN", "Global.NLBSecurityGroupMode", "ProbeMode", "ProbePort", `"typo".Service`)
}

func TestAHugePatternIsRefused(t *testing.T) {
	_, report := parseText("[Global]\nSupportedTopologyInstanceTypePattern = " + strings.Repeat("a{1000}", 3000))
	expectMentions(t, fmt.Sprint(report.Err()), "SupportedTopologyInstanceTypePattern: exceeds the limit of 4 KiB")
}

func TestMissingFile(t *testing.T) {
	_, err := Load(providertest.NewOptions(t, "/nonexistent/cloud.conf").Options)
	if err == nil {
		t.Fatal("no error")
	}
	expectMentions(t, err.Error(), "/nonexistent/cloud.conf")
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Add("[Global]\nZone = a-1\n[ServiceOverride]\nURL")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, report := parseText(text)
		if report.Err() == nil && (cfg.TopologyTypes == nil || len(cfg.Families) == 0 || strings.ContainsAny(cfg.Region, "/ .")) {
			t.Errorf("accepted %+v", cfg)
		}
	})
}

func TestServiceNamesOfEarlierStockReleases(t *testing.T) {
	var text string
	for i, name := range []string{"ec2", "elasticloadbalancing", "sts", "autoscaling", ServiceELBv2} {
		text += fmt.Sprintf("[ServiceOverride \"%d\"]\nService = %s\nRegion = r\nSigningRegion = r\nURL = https://%[1]d.example\n", i, name)
	}
	cfg, report := parseText(text)
	if report.Err() != nil || len(report.Warnings()) > 0 {
		t.Fatalf("faults %v, warnings %q", report.Err(), report.Warnings())
	}
	for service, want := range map[string]string{
		ServiceEC2: "https://0.example", ServiceELB: "https://1.example", ServiceSTS: "https://2.example", ServiceELBv2: "https://4.example",
	} {
		if got, _ := cfg.Override(service, "r"); got.URL != want {
			t.Errorf("%s goes to %q, want %s", service, got.URL, want)
		}
	}
}
