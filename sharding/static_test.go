package sharding

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

func TestOwnershipOfAStaticShard(t *testing.T) {
	named := func(name string) edit { return func(n *v1.Node) { n.Name = name } }
	exact, glob := named("exact"), named("glob")
	list := regional("list")
	list.Static = true
	view := View{
		Shard:       Shard{Name: "list", Type: list},
		KeptSchemes: []string{"metal3", "sky"},
		Peers:       Peers{"sky": peer("sky", "", 0)},
		Match: func(n *v1.Node) providers.Match {
			return map[string]providers.Match{"exact": providers.ExactMatch, "glob": providers.PatternMatch}[n.Name]
		},
		Now: now,
	}
	for name, c := range map[string]struct {
		node     *v1.Node
		relation Relation
		reason   Reason
	}{
		"a listed Node":                      {newNode("", tainted, glob), Claimable, NoProviderID},
		"one that is not listed":             {newNode("", tainted), Foreign, NotListed},
		"its taint was lifted by hand":       {newNode("", exact), Claimable, NoProviderID},
		"the same, but only a glob names it": {newNode("", glob), Foreign, NotExternal},
		"a kept scheme":                      {newNode("metal3://a", glob), Candidate, NoOwnerRecord},
		"a kept scheme, not listed":          {newNode("metal3://a"), Foreign, NotListed},
		"a scheme that is not kept":          {newNode("k3s://a", exact), Foreign, OtherProvider},
		"a scheme that a cloud serves":       {newNode("sky://east/a", exact), Foreign, OtherProvider},
		"a Node that has left the list":      {newNode("list://east/a", ownedBy("list")), Owned, OwnerRecorded},
	} {
		if got := view.Ownership(c.node); got.Relation != c.relation || got.Reason != c.reason {
			t.Errorf("%s: got %+v, want %v for %s", name, got, c.relation, c.reason)
		}
	}
}

func TestACloudTakesItsSchemeFromAStaticShard(t *testing.T) {
	keeper := peer(strings.Join([]string{"list", "sky"}, ","), "", 0)
	keeper.Static = true
	view := View{Shard: Shard{Name: "sky", Type: regional("sky")}, Peers: Peers{"list": keeper}, Now: now}
	if got := view.Ownership(newNode("sky://east/a", ownedBy("list"))); got.Relation != Candidate {
		t.Errorf("got %+v, want a candidate", got)
	}
}
