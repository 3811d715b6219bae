package providertest

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/internal/shapes"
	"github.com/multiccm/multiccm/providers"
)

func checkType(ck *checker) {
	if !regexp.MustCompile(`^[a-z0-9]+$`).MatchString(ck.Type.Name) {
		ck.t.Errorf("Name is %q, want lower-case letters and digits", ck.Type.Name)
	}
	malformed := func(scheme string) bool { return scheme == "" || strings.ContainsAny(scheme, ":/") }
	if len(ck.Type.Schemes) == 0 || slices.ContainsFunc(ck.Type.Schemes, malformed) {
		ck.t.Errorf(`Schemes is %q, want at least one, each without "://"`, ck.Type.Schemes)
	}
}

func checkShapes(ck *checker) {
	for _, shape := range shapes.All() {
		own := slices.Contains(ck.Type.Schemes, shape.Scheme)
		switch {
		case shape.Form == shapes.Broken && (own || shape.Scheme == ""):
			ck.expectRefused(shape.ProviderID)
		case !own && shape.Scheme != "":
			ck.expectForeign(shape.ProviderID)
		case own && shape.Form == shapes.Machine:
			ck.key(shape.ProviderID)
		default:
			_, _ = ck.parse(shape.ProviderID) // Either answer is right, but a panic is not.
		}
	}

	// An ID with another scheme is foreign, even if the rest is valid.
	_, rest := providers.SplitID(ck.AbsentID)
	ck.expectForeign("somebody-else://" + rest)
	ck.expectRefused("")
	for _, scheme := range ck.Type.Schemes {
		ck.expectForeign(scheme + "x://" + rest)
		if key, err := ck.parse(scheme + "://"); err == nil || errors.Is(err, providers.ErrForeignID) {
			ck.t.Errorf("ParseID(%q) = %q, %v, want it malformed", scheme+"://", key, err)
		}
	}
	for i := range len(ck.AbsentID) {
		_, _ = ck.parse(ck.AbsentID[:i])
		_, _ = ck.parse(ck.AbsentID[:i] + "\xff/%" + ck.AbsentID[i:])
	}
}

func (ck *checker) parse(providerID string) (key string, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			ck.t.Fatalf("ParseID(%q) panicked: %v", providerID, cause)
		}
	}()
	key, err = ck.Type.ParseID(providerID)
	if key == "" && err == nil {
		ck.t.Errorf("ParseID(%q) gave neither a key nor an error", providerID)
	}
	return key, err
}

func (ck *checker) expectForeign(providerID string) {
	if key, err := ck.parse(providerID); !errors.Is(err, providers.ErrForeignID) {
		ck.t.Errorf("ParseID(%q) = %q, %v, want ErrForeignID", providerID, key, err)
	}
}

func (ck *checker) expectRefused(providerID string) {
	if key, err := ck.parse(providerID); err == nil {
		ck.t.Errorf("ParseID(%q) = %q, want an error", providerID, key)
	}
}

func checkQuietStart(ck *checker) {
	names := ck.backend.Endpoints()
	if calls := ck.shard.Calls(); len(calls) > 0 {
		ck.t.Errorf("New or Endpoints called the cloud: %+v", calls)
	}
	if len(names) == 0 || slices.Contains(names, "") || len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
		ck.t.Errorf("Endpoints = %q, want at least one, each with a name of its own", names)
	}
}

func checkProbe(ck *checker) {
	restarted := newChecker(ck.t, ck.Fixture)
	if first, second := ck.backend.Endpoints(), restarted.backend.Endpoints(); !sameSet(first, second) {
		ck.t.Errorf("the endpoints were %q, and %q after a restart", first, second)
	}
	if first, second := ck.scopes(), restarted.scopes(); !sameSet(first, second) {
		ck.t.Errorf("the scopes were %q, and %q after a restart", first, second)
	}
}

func sameSet(a, b []string) bool {
	distinct := func(s []string) []string { return slices.Compact(slices.Sorted(slices.Values(s))) }
	return slices.Equal(distinct(a), distinct(b))
}
