package configfile

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
)

func TestFamilies(t *testing.T) {
	for name, tc := range map[string]struct {
		names  []string
		want   string
		faults []string
	}{
		"default":             {nil, "[IPv4]", nil},
		"order, case, repeat": {[]string{"IPV6", " ipv4,IPv6"}, "[IPv6 IPv4]", nil},
		"unknown names":       {[]string{"v4", "ipv6", "dual"}, "[IPv6]", []string{"key: item 1 must be", "key: item 3 must be"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := NewReport("f")
			if got := fmt.Sprint(Families(r, "key", tc.names)); got != tc.want {
				t.Errorf("Families = %s, want %s", got, tc.want)
			}
			expectMessages(t, faults(r), tc.faults)
		})
	}
}

func TestPrefixes(t *testing.T) {
	r := NewReport("f")
	got := Prefixes(r, "key", []string{"10.1.2.3/08, FD00::1/64", "10.0.0.1", "::ffff:192.0.2.0/120", "10.0.0.0/33"})
	if want := "[10.0.0.0/8 fd00::/64 192.0.2.0/24]"; fmt.Sprint(got) != want {
		t.Errorf("Prefixes = %v, want %s", got, want)
	}
	expectMessages(t, faults(r), []string{"key: item 3 must be a CIDR", "key: item 5 must be a CIDR"})
}

func TestReportKeepsCausesAndDropsRepeats(t *testing.T) {
	r := NewReport("f")
	for range 2 {
		r.Faultf("key", "read: %w", fs.ErrNotExist)
	}
	if !errors.Is(r.Err(), fs.ErrNotExist) {
		t.Errorf("Err = %v, want it to wrap its cause", r.Err())
	}
	expectMessages(t, faults(r), []string{"key: read: file does not exist"})
}

func TestReportCountsAFloodOfFaults(t *testing.T) {
	_, r := decode(strings.Repeat("[Global]\n@\n", 1000))
	expectMessages(t, faults(r)[maxFindings:], []string{"and 900 more faults"})
}
