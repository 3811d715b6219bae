package vsphere

import (
	"errors"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

const sampleUUID, sampleSwapped = "00112233-4455-6677-8899-aabbccddeeff", "33221100-5544-7766-8899-aabbccddeeff"

func TestEverySpellingOfAnIDHasOneKey(t *testing.T) {
	for _, id := range []string{sampleUUID, sampleSwapped, strings.ToUpper(sampleSwapped), " " + sampleUUID + "\n"} {
		if key, err := parseProviderID("vsphere://" + id); key != sampleUUID || err != nil {
			t.Errorf("key of %q = %q, %v; want %q", id, key, err, sampleUUID)
		}
	}
}

func TestTheSchemeIsOptional(t *testing.T) {
	if key, err := parseProviderID(strings.ToUpper(sampleSwapped)); key != sampleUUID || err != nil {
		t.Errorf("got %q, %v; want %q", key, err, sampleUUID)
	}
}

func TestForeignAndMalformedIDs(t *testing.T) {
	for id, foreign := range map[string]bool{
		"":                         true,
		"vm-42":                    true,
		"nutanix://" + sampleUUID:  true,
		"://" + sampleUUID:         true,
		"vsphere://":               false,
		"vsphere:///" + sampleUUID: false,
		"vsphere://vm-42":          false,
		"vsphere://00000000-0000-0000-0000-000000000000": false,
		"vsphere://00112233-4455-6677-8899-aabbccddee--": false,
	} {
		if _, err := parseProviderID(id); err == nil || errors.Is(err, providers.ErrForeignID) != foreign {
			t.Errorf("parse %q: %v; want an error, foreign = %v", id, err, foreign)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for _, id := range []string{"vsphere://" + sampleSwapped, "vsphere://", "aws:///a/i-1", "://"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		key, err := parseProviderID(id)
		if err != nil {
			return
		}
		for _, spelling := range []string{key, smbios.ParseUUID(key).Swapped().String()} {
			if again, err := parseProviderID("vsphere://" + spelling); again != key {
				t.Errorf("%q has the key %q, but %q has %q, %v", id, key, spelling, again, err)
			}
		}
	})
}
