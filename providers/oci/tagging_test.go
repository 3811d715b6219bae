package oci

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/ocidouble"
)

const commonTags = "tags:\n  common:\n    freeform: {team: platform}\n    defined:\n      finance: {cost-center: 42}\n  blockVolume: {freeform: {a: b}}\n"

func (f *fixture) tagger(section string) providers.Tagger {
	f.Helper()
	f.open(f.Config() + section)
	provider, ok := f.backend.(providers.TagProvider)
	if !ok {
		f.Fatal("the backend offers no tagging")
	}
	tagger, _ := provider.Tagger()
	return tagger
}

func (f *fixture) launchOpenShift() string {
	return f.Launch(ocidouble.Instance{
		DefinedTags:  ocidouble.DefinedTags{ocidouble.ClusterTagNamespace: {"instance-role": "compute"}},
		FreeformTags: map[string]string{"owner": "ops"},
	}).ID
}

func applyNow(_ string, change func() error) error { return change() }

func TestOpenShiftInstancesGetTheStockTagsAndKeepTheirOwn(t *testing.T) {
	f := newFixture(t, 2)
	id, plain, hidden := f.launchOpenShift(), f.Launch(ocidouble.Instance{}).ID, f.Launch(ocidouble.Instance{Hidden: true}).ID
	tagger := f.tagger(commonTags)
	for range 2 {
		if errs := tagger.Tag(t.Context(), []string{hidden, id, plain}, applyNow); errs[0] == nil || errs[1] != nil || errs[2] != nil {
			t.Fatalf("got %v, want only the hidden instance to fail", errs)
		}
	}
	want := openShiftTags()
	want[ocidouble.OtherTagNamespace] = map[string]any{"cost-center": "42"}
	got := f.Instance(id)
	if diff := cmp.Diff(want, got.DefinedTags) + cmp.Diff(map[string]string{"owner": "ops", "team": "platform"}, got.FreeformTags); diff != "" {
		t.Error(diff)
	}
	if writes := f.TakeCalls()["UpdateInstance"]; writes != 1 {
		t.Errorf("%d writes, want one", writes)
	}

	_, receipt := tagger.Receipt()
	if _, other := f.tagger("").Receipt(); other == receipt {
		t.Error("the receipt does not change with the tags")
	}
}

func TestTaggingLosesNoTagThatIsAddedMeanwhile(t *testing.T) {
	f := newFixture(t, 2)
	id, tagger := f.launchOpenShift(), f.tagger(commonTags)
	f.Proxy.Add(faultproxy.Rule{Count: 1, Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		f.Edit(id, func(in *ocidouble.Instance) { in.FreeformTags = map[string]string{"backup": "daily"} })
		return body
	})})
	if err := tagger.Tag(t.Context(), []string{id}, applyNow)[0]; err == nil {
		t.Error("a write over a stale read succeeded")
	}
	err := tagger.Tag(t.Context(), []string{id}, applyNow)[0]
	if tags := f.Instance(id).FreeformTags; err != nil || tags["backup"] != "daily" || tags["team"] != "platform" {
		t.Errorf("got %v, %v", tags, err)
	}
}

func TestTaggingWritesNothingThatItMayNot(t *testing.T) {
	f := newFixture(t, 2)
	ids, refusal := []string{f.launchOpenShift()}, errors.New("refused")
	expectError := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expectError(f.tagger("tags: {common: {defined: [a]}}\n").Tag(t.Context(), ids, applyNow)[0], "tags: line")

	tagger := f.tagger(commonTags)
	if err := tagger.Tag(t.Context(), ids, func(string, func() error) error { return nil })[0]; err != nil {
		t.Errorf("a dry run: %v", err)
	}
	f.shard.RefuseWrites(refusal)
	expectError(tagger.Tag(t.Context(), ids, applyNow)[0], "refused")
	f.shard.RefuseWrites(nil)
	f.shard.RefuseScopes(refusal)
	expectError(tagger.Tag(t.Context(), ids, applyNow)[0], "refused")
	if writes := f.TakeCalls()["UpdateInstance"]; writes != 0 {
		t.Errorf("%d writes reached OCI", writes)
	}
}
