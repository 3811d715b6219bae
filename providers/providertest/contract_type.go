package providertest

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/internal/shapes"
	"github.com/multiccm/multiccm/providers"
)

func checkType(tr *trial) {
	if !regexp.MustCompile(`^[a-z0-9]+$`).MatchString(tr.Type.Name) {
		tr.t.Errorf("Name is %q, want lower-case letters and digits", tr.Type.Name)
	}
	malformed := func(scheme string) bool { return scheme == "" || strings.ContainsAny(scheme, ":/") }
	if len(tr.Type.Schemes) == 0 || slices.ContainsFunc(tr.Type.Schemes, malformed) {
		tr.t.Errorf(`Schemes is %q, want at least one, each without "://"`, tr.Type.Schemes)
	}
}

func checkShapes(tr *trial) {
	for _, shape := range shapes.All() {
		switch own := slices.Contains(tr.Type.Schemes, shape.Scheme); {
		case shape.Form == shapes.Broken && (own || shape.Scheme == ""):
			tr.expectRefused(shape.ProviderID)
		case !own:
			tr.expectForeign(shape.ProviderID)
		case shape.Form == shapes.Machine:
			tr.key(shape.ProviderID)
		default:
			_, _ = tr.parse(shape.ProviderID) // Either answer is right, but a panic is not.
		}
	}

	// The scheme decides, however familiar the rest looks.
	_, rest := providers.SplitID(tr.AbsentID)
	tr.expectForeign("somebody-else://" + rest)
	tr.expectRefused("")
	for _, scheme := range tr.Type.Schemes {
		tr.expectForeign(scheme + "x://" + rest)
		if key, err := tr.parse(scheme + "://"); err == nil || errors.Is(err, providers.ErrForeignID) {
			tr.t.Errorf("ParseID(%q) = %q, %v, want it malformed", scheme+"://", key, err)
		}
	}
	for i := range len(tr.AbsentID) {
		_, _ = tr.parse(tr.AbsentID[:i])
		_, _ = tr.parse(tr.AbsentID[:i] + "\xff/%" + tr.AbsentID[i:])
	}
}

func (tr *trial) parse(providerID string) (key string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			tr.t.Fatalf("ParseID(%q) panicked: %v", providerID, cause)
		}
	}()
	key, err = tr.Type.ParseID(providerID)
	if key == "" && err == nil {
		tr.t.Errorf("ParseID(%q) gave neither a key nor an error", providerID)
	}
	return key, err
}

func (tr *trial) expectForeign(providerID string) {
	if key, err := tr.parse(providerID); !errors.Is(err, providers.ErrForeignID) {
		tr.t.Errorf("ParseID(%q) = %q, %v, want ErrForeignID", providerID, key, err)
	}
}

func (tr *trial) expectRefused(providerID string) {
	if key, err := tr.parse(providerID); err == nil {
		tr.t.Errorf("ParseID(%q) = %q, want an error", providerID, key)
	}
}

func checkQuietStart(tr *trial) {
	names := tr.backend.Endpoints()
	if calls := tr.shard.Calls(); len(calls) > 0 {
		tr.t.Errorf("New or Endpoints called the cloud: %+v", calls)
	}
	if len(names) == 0 || slices.Contains(names, "") || len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
		tr.t.Errorf("Endpoints = %q, want at least one, each with a name of its own", names)
	}
}

func checkProbe(tr *trial) {
	restarted := newTrial(tr.t, tr.Fixture)
	if first, second := tr.backend.Endpoints(), restarted.backend.Endpoints(); !sameSet(first, second) {
		tr.t.Errorf("the endpoints were %q, and %q after a restart", first, second)
	}
	if first, second := tr.scopes(), restarted.scopes(); !sameSet(first, second) {
		tr.t.Errorf("the scopes were %q, and %q after a restart", first, second)
	}
}

func sameSet(a, b []string) bool {
	distinct := func(s []string) []string { return slices.Compact(slices.Sorted(slices.Values(s))) }
	return slices.Equal(distinct(a), distinct(b))
}
