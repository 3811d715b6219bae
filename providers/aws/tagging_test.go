package aws

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const goodTagFlags = "--resources=instance --tags=team=blue "

func typeWithFlags(t *testing.T, args string) providers.Type {
	t.Helper()
	cloud, flags := Type(), pflag.NewFlagSet("test", pflag.ContinueOnError)
	cloud.AddFlags(flags)
	must(t, flags.Parse(strings.Fields(args)))
	return cloud
}

func (f *fixture) tagger(args string) (providers.Tagger, bool) {
	return f.shard.Open(typeWithFlags(f.t, args)).(providers.TagProvider).Tagger()
}

func madeUpInstances(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("i-%017x", i)
	}
	return ids
}

func TestBadTaggingFlagsGiveNoTagger(t *testing.T) {
	f := newFixture(t)
	for args, fault := range map[string]string{
		"--resources=instance":              "needs --tags",
		"--tags=a=b":                        "needs --resources",
		goodTagFlags + "--resources=volume": `"volume" cannot be tagged`,
		goodTagFlags + "--tags==b":          `key "" must have`,
		goodTagFlags + "--tags=aws:a=b":     "AWS reserves",

		goodTagFlags + "--tags=" + strings.Repeat("k", 129) + "=v":               "1 to 128 characters",
		goodTagFlags + "--tags=k=" + strings.Repeat("v", 257):                    "more than 256",
		goodTagFlags + "--tags=" + strings.Join(madeUpInstances(50), "=,") + "=": "at most 50",
		goodTagFlags + "--tagging-controller-rate-limit=-1":                      "rate-limit must not",
		goodTagFlags + "--tagging-controller-burst-limit=-1":                     "burst-limit must not",
		goodTagFlags + "--tagging-controller-concurrent-node-syncs=0":            "must be positive",
	} {
		expectError(t, typeWithFlags(t, args).CheckTagging(), fault)
		if _, offered := f.tagger(args); offered {
			t.Errorf("%q gives a Tagger", args)
		}
	}
}

func TestCallsForTagging(t *testing.T) {
	for _, tc := range []struct {
		name, args string
		dryRun     bool
		changes    int
	}{
		{name: "in batches", changes: 3},
		{name: "one by one", args: "--tagging-controller-enable-batching=false --tagging-controller-concurrent-node-syncs=4", changes: 120},
		{name: "in a dry run", dryRun: true, changes: 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, log := newFixture(t), &changeLog{dryRun: tc.dryRun}
			f.accept("CreateTags")
			tagger, _ := f.tagger(goodTagFlags + tc.args)
			expectEqual(t, "errors", make([]error, 120), tagger.Tag(t.Context(), madeUpInstances(120), log.apply))
			expectEqual(t, "descriptions", tc.changes, len(log.descriptions))
			if tc.dryRun {
				tc.changes = 0
			}
			expectEqual(t, "calls", tc.changes, f.proxy.Count("CreateTags"))
			expectEqual(t, "a Fargate pod takes tags", false, tagger.Taggable("fargate-10.0.0.1"))
		})
	}
}

func TestAnInstanceThatIsGoneFailsNoOthersTags(t *testing.T) {
	f, ids := newFixture(t), madeUpInstances(60)
	namesGone := func(call faultproxy.Call) bool { return bytes.Contains(call.Body, []byte(ids[55])) }
	f.proxy.Add(faultproxy.Rule{Match: namesGone, Fault: refusal("InvalidInstanceID.NotFound")})
	f.accept("CreateTags", "DeleteTags")
	tagger, _ := f.tagger(goodTagFlags)

	faults := tagger.Tag(t.Context(), ids, (&changeLog{}).apply)
	expectError(t, faults[55], "InvalidInstanceID.NotFound")
	expectEqual(t, "the others' errors", make([]error, 59), slices.Delete(faults, 55, 56))
	expectEqual(t, "errors of untagging", make([]error, 60), tagger.Untag(t.Context(), ids, (&changeLog{}).apply))
	for _, action := range []string{"CreateTags", "DeleteTags"} {
		accepted := slices.DeleteFunc(f.proxy.Calls(action), namesGone)
		missed := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			return slices.ContainsFunc(accepted, func(call faultproxy.Call) bool { return bytes.Contains(call.Body, []byte(id)) })
		})
		expectEqual(t, "instances without "+action, ids[55:56], missed)
	}
}
