package sharding

import (
	"errors"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	cloudapi "k8s.io/cloud-provider/api"
	"pgregory.net/rapid"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/property"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// regional parses "SCHEME://REGION/ID" and the bare "SCHEME-ID". Like a careless
// backend, it does not look at the scheme of the first form.
func regional(scheme string) providers.Type {
	return providers.Type{
		Name:    scheme,
		Schemes: []string{scheme},
		ParseID: func(providerID string) (string, error) {
			if id, bare := strings.CutPrefix(providerID, scheme+"-"); bare {
				return id, nil
			}
			given, rest := providers.SplitID(providerID)
			if given == "" {
				return "", providers.ErrForeignID
			}
			if _, id, ok := strings.Cut(rest, "/"); ok {
				return id, nil
			}
			return "", errors.New("no region")
		},
		InScope: func(providerID, scope string) bool {
			return !strings.Contains(providerID, "://") || strings.Contains(providerID, "://"+scope+"/")
		},
	}
}

func peer(scheme, selector string, idle time.Duration) Peer {
	annotations := map[string]string{schemesAnnotation: scheme, selectorAnnotation: selector}
	return Peer{ShardStatus: ReadShardStatus(annotations), HeldUntil: now.Add(-idle)}
}

type edit = func(*v1.Node)

func newNode(providerID string, edits ...edit) *v1.Node {
	node := &v1.Node{Spec: v1.NodeSpec{ProviderID: providerID}}
	for _, edit := range edits {
		edit(node)
	}
	return node
}

func tainted(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: cloudapi.TaintExternalCloudProvider}} }

func missing(n *v1.Node) {
	metav1.SetMetaDataAnnotation(&n.ObjectMeta, MissingSinceAnnotation, now.Format(time.RFC3339))
}

func ownedBy(shard Name) edit {
	return func(n *v1.Node) { SetOwner(n, NodeOwner{Shard: shard, Scope: "east"}) }
}

func labelled(key, value string) edit {
	return func(n *v1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, key, value) }
}

func TestOwnership(t *testing.T) {
	const own = "sky://east/1"
	selector, err := labels.Parse("pool!=edge")
	if err != nil {
		t.Fatal(err)
	}
	view := View{
		Shard:  Shard{Name: "sky", Type: regional("sky"), Selector: selector},
		Scopes: []string{"east"},
		Now:    now,
		Peers: Peers{
			"sky-live":   peer("sky", "", 0),
			"sky-paused": peer("sky", "", 10*time.Minute),
			"sky-left":   peer("sky", "", 10*time.Minute+time.Second),
			"sky-gpu":    peer("sky", "pool=gpu", 0),
			"sky-broken": peer("sky", "((", 0),
			"sea":        peer("sea", "", 0),
		},
	}
	for name, c := range map[string]struct {
		node     *v1.Node
		relation Relation
		reason   Reason
	}{
		"own scheme":                        {newNode(own), Candidate, NoOwnerRecord},
		"bare ID":                           {newNode("sky-1"), Candidate, NoOwnerRecord},
		"own record":                        {newNode(own, ownedBy("sky")), Owned, OwnerRecorded},
		"own label without a scope":         {newNode(own, labelled(ShardKey, "sky")), Candidate, NoOwnerRecord},
		"another's label without a scope":   {newNode(own, labelled(ShardKey, "sky-live")), Candidate, NoOwnerRecord},
		"other scheme that would parse":     {newNode("sea://east/1"), Foreign, OtherProvider},
		"other scheme with our record":      {newNode("sea://east/1", ownedBy("sky")), Foreign, OtherProvider},
		"empty scheme":                      {newNode("://east/1"), Foreign, OtherProvider},
		"another's bare ID":                 {newNode("sea-1"), Foreign, OtherProvider},
		"malformed":                         {newNode("sky://"), Foreign, MalformedID},
		"parsed to nothing":                 {newNode("sky://east/", tainted), Foreign, MalformedID},
		"other region":                      {newNode("sky://west/1"), Foreign, OutOfScope},
		"no ID, tainted":                    {newNode("", tainted), Claimable, NoProviderID},
		"no ID, no taint":                   {newNode(""), Foreign, NotExternal},
		"no ID, no taint, our record":       {newNode("", ownedBy("sky")), Foreign, NotExternal},
		"selector no longer matches":        {newNode(own, ownedBy("sky"), labelled("pool", "edge")), Foreign, SelectorMismatch},
		"ignored":                           {newNode(own, ownedBy("sky"), labelled(IgnoreLabel, "true")), Foreign, OptedOut},
		"ignored, in other words":           {newNode(own, labelled(IgnoreLabel, "True")), Foreign, OptedOut},
		"ignored, with no value":            {newNode(own, labelled(IgnoreLabel, "")), Foreign, OptedOut},
		"not ignored":                       {newNode(own, labelled(IgnoreLabel, "false")), Candidate, NoOwnerRecord},
		"Azure's opt-out":                   {newNode(own, labelled("kubernetes.azure.com/managed", "false")), Candidate, NoOwnerRecord},
		"Azure's opt-in":                    {newNode(own, labelled("kubernetes.azure.com/managed", "true")), Candidate, NoOwnerRecord},
		"GKE's opt-out":                     {newNode(own, labelled("components.gke.io/gke-unmanaged-node", "true")), Candidate, NoOwnerRecord},
		"Alibaba's opt-out":                 {newNode(own, labelled("service.alibabacloud.com/exclude-node", "")), Candidate, NoOwnerRecord},
		"Alibaba's old opt-out":             {newNode("", tainted, labelled("service.beta.kubernetes.io/exclude-node", "x")), Foreign, OptedOut},
		"a live shard's":                    {newNode(own, ownedBy("sky-live")), Foreign, OtherShard},
		"owner without holder for 10 min":   {newNode(own, ownedBy("sky-paused")), Foreign, OtherShard},
		"owner without holder for longer":   {newNode(own, ownedBy("sky-left")), Foreign, OtherShard},
		"owner without a Lease":             {newNode(own, ownedBy("sky-old")), Candidate, OwnerGone},
		"owner misses the machine":          {newNode(own, ownedBy("sky-live"), missing), Candidate, OwnerLostMachine},
		"owner's selector excludes it":      {newNode(own, ownedBy("sky-gpu")), Candidate, OwnerExcludes},
		"owner's selector matches":          {newNode(own, ownedBy("sky-gpu"), labelled("pool", "gpu")), Foreign, OtherShard},
		"owner's selector does not parse":   {newNode(own, ownedBy("sky-broken")), Foreign, OtherShard},
		"record of a shard of other scheme": {newNode(own, ownedBy("sea")), Candidate, NoOwnerRecord},
	} {
		t.Run(name, func(t *testing.T) {
			want := Ownership{Relation: c.relation, Reason: c.reason}
			if c.relation.OwnedOrCandidate() {
				want.ID = "1"
			}
			if got := view.Ownership(c.node); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestAVendorsOptOutLabelBindsOnlyThatVendorsShards(t *testing.T) {
	labels := map[string][2]string{
		"azure":    {"kubernetes.azure.com/managed", "false"},
		"gce":      {"components.gke.io/gke-unmanaged-node", "true"},
		"alicloud": {"service.alibabacloud.com/exclude-node", ""},
	}
	for vendor, label := range labels {
		for scheme := range labels {
			shard := Shard{Type: providers.Type{Name: "hosted", Schemes: []string{scheme}}}
			if got := shard.OptOutLabel(newNode("", labelled(label[0], label[1]))); (got == label[0]) != (scheme == vendor) {
				t.Errorf("for a shard of the scheme %s, the label %s gives %q", scheme, label[0], got)
			}
		}
	}
}

func TestNoRegionIsRuledOutBeforeAScopeIsKnown(t *testing.T) {
	view := View{Shard: Shard{Name: "sky", Type: regional("sky")}}
	if got := view.Ownership(newNode("sky://west/1")); got.Relation != Candidate {
		t.Errorf("got %+v, want a candidate", got)
	}
}

// drawCluster returns a Node, and the views of shards that have published themselves truthfully.
func drawCluster(t *rapid.T) (*v1.Node, []View) {
	names := []Name{"sky", "sky-b", "sky-c", "sea"}
	peers := Peers{}
	var views []View
	for _, name := range names {
		selector := rapid.SampledFrom([]string{"", "", "pool=a", "pool!=a"}).Draw(t, "selector")
		published := peer(name.Type(), selector, rapid.SampledFrom([]time.Duration{0, 0, time.Hour}).Draw(t, "idle"))
		peers[name] = published
		views = append(views, View{Shard: Shard{Name: name, Type: regional(name.Type()), Selector: published.Selector}, Peers: peers, Now: now})
	}
	ids := []string{"", "sky://east/1", "sky://east/1", "sky-1", "sea://east/1", "kubemark://east/1", "sky://", "sky"}
	node := newNode(rapid.SampledFrom(ids).Draw(t, "providerID"))
	owner := rapid.SampledFrom(append(names, "sky-gone")).Draw(t, "owner")
	for _, edit := range []edit{tainted, ownedBy(owner), missing, labelled("pool", "a")} {
		if rapid.Bool().Draw(t, "edit") {
			edit(node)
		}
	}
	return node, views
}

func TestPropertyANodeHasAtMostOneOwnerOfItsOwnScheme(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		node, views := drawCluster(t)
		owners := 0
		for _, view := range views {
			relation := view.Ownership(node).Relation
			if relation.OwnedOrCandidate() && !strings.HasPrefix(node.Spec.ProviderID, view.Type.Name) {
				t.Fatalf("%s may take a Node of another scheme", view.Name)
			}
			if relation == Claimable && (node.Spec.ProviderID != "" || !nodeinfo.Uninitialized(node)) {
				t.Fatalf("%s may claim a Node that waits for no providerID", view.Name)
			}
			if relation == Owned {
				owners++
			}
		}
		if owners > 1 {
			t.Fatalf("%d owners", owners)
		}
	})
}

func TestPropertyALiveOwnerThatSeesTheMachineHasNoRival(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		node, views := drawCluster(t)
		finder := rapid.SampledFrom(views).Draw(t, "finder")
		if !finder.Ownership(node).Relation.OwnedOrCandidate() || finder.Peers[finder.Name].Abandoned(now) {
			return
		}
		ownedBy(finder.Name)(node)
		for _, view := range views {
			want := Foreign
			if view.Name == finder.Name {
				want = Owned
			}
			if got := view.Ownership(node); got.Relation != want {
				t.Fatalf("after %s took the Node, %s decides %+v", finder.Name, view.Name, got)
			}
		}
	})
}

func TestPropertyWithoutLeasesNoNodeIsTakenOver(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		node, views := drawCluster(t)
		for _, view := range views {
			view.Peers = nil
			if owner := OwnerOf(node).Shard; owner != "" && view.Ownership(node).Relation == Candidate {
				t.Fatalf("%s may take a Node of %s", view.Name, owner)
			}
		}
	})
}
