package aws

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers"
)

const (
	sampleID  = "i-0123456789abcdef0"
	malformed = "malformed"
	foreign   = "foreign"
)

func idCases() map[string]string {
	return map[string]string{
		"aws:///us-east-1a/" + sampleID:       sampleID,
		"aws:///us-east-1a/" + sampleID + "/": sampleID,
		"aws:////" + sampleID:                 sampleID,
		"aws:///" + sampleID:                  sampleID,
		"aws://us-east-1a/" + sampleID:        sampleID,
		"/us-east-1a/" + sampleID:             sampleID,
		sampleID:                              sampleID,
		"aws:///us-east-1a/i-1234abcd":        "i-1234abcd",

		"aws:///us-east-1a/fargate-10.0.1.2":                           "fargate-10.0.1.2",
		"aws:///us-east-1a/3f2a/9c1b/fargate-ip-10-0-1-2.ec2.internal": "fargate-10.0.1.2",

		"aws://":                                 malformed,
		"aws:///":                                malformed,
		"aws://" + sampleID:                      malformed,
		"aws:///us-east-1a/":                     malformed,
		"aws:///us-east-1b/i-placeholder-pool-2": malformed,
		"i-placeholder-pool-2":                   malformed,
		"aws:///us-east-1a/i-0123":               malformed,
		"aws:///us-east-1a/i-0123456789ABCDEF0":  malformed,
		"aws:///us-east-1a/i-*":                  malformed,
		"aws:///us-east-1a/" + sampleID + "\n":   malformed,
		"aws:///us-east-1a/fargate-10.0.1.*":     malformed,
		"aws:///us-east-1a/fargate-2001:db8::1":  malformed,
		"aws:///usw2-az2/sagemaker/cluster/hyperpod-abc-" + sampleID: malformed,

		"":                                      foreign,
		"aws":                                   foreign,
		"://" + sampleID:                        foreign,
		"eks-hybrid:///us-east-1/c/" + sampleID: foreign,
		"kubemark://hollow-node-6bnrf":          foreign,
		"cn-hangzhou." + sampleID:               foreign,
		"ocid1.instance.oc1.iad.abc":            foreign,
		"4237a1b2-0000-4000-8000-0123456789ab":  foreign,
	}
}

func TestParseID(t *testing.T) {
	for providerID, want := range idCases() {
		got, err := Type().ParseID(providerID)
		if errors.Is(err, providers.ErrForeignID) {
			got = foreign
		} else if err != nil {
			got = malformed
		}
		if got != want {
			t.Errorf("ParseID(%q) gives %s (%v), want %s", providerID, got, err, want)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for providerID := range idCases() {
		f.Add(providerID)
	}
	safe := regexp.MustCompile(`^(i-[0-9a-f]+|fargate-[0-9.]+)$`)
	f.Fuzz(func(t *testing.T, providerID string) {
		key, err := parseID(providerID)
		if strings.Contains(providerID, "://") && !strings.HasPrefix(providerID, "aws://") && !errors.Is(err, providers.ErrForeignID) {
			t.Fatalf("another scheme gives %q, %v", key, err)
		}
		if err != nil {
			return
		}
		if again, err := parseID(key); again != key || !safe.MatchString(key) {
			t.Fatalf("key %q parses to %q, %v", key, again, err)
		}
	})
}

func TestInScope(t *testing.T) {
	for _, test := range []struct {
		name, zone, region string
		want               bool
	}{
		{"own zone", "us-east-1a", "us-east-1", true},
		{"another region", "us-west-2a", "us-east-1", false},
		{"a region that only begins alike", "ap-southeast-10a", "ap-southeast-1", false},
		{"own Local Zone", "us-west-2-lax-1a", "us-west-2", true},
		{"another region's Local Zone", "us-west-2-lax-1a", "us-east-1", false},
		{"Wavelength Zone", "us-east-1-wl1-bos-wlz-1", "us-east-1", true},
		{"GovCloud", "us-gov-west-1a", "us-gov-west-1", true},
		{"GovCloud is not the commercial region", "us-gov-west-1a", "us-west-1", false},
		{"isolated region", "us-isob-east-1a", "us-isob-east-1", true},
		{"another isolated region", "us-isob-east-1a", "us-iso-east-1", false},
		{"sovereign cloud", "eusc-de-east-1a", "eu-central-1", false},
		{"no zone", "", "us-east-1", true},
		{"a zone ID", "usw2-az2", "us-east-1", true},
		{"a made-up zone", "my-zone-1", "us-east-1", true},
	} {
		if got := Type().InScope("aws:///"+test.zone+"/"+sampleID, "aws/"+ownAccount+"/"+test.region); got != test.want {
			t.Errorf("%s: InScope is %v, want %v", test.name, got, test.want)
		}
	}
	if !Type().InScope("aws:///us-west-2a/"+sampleID, "") {
		t.Error("an unknown scope rules an ID out")
	}
}
