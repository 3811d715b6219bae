package static

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestTheFirstEntryThatMatchesApplies(t *testing.T) {
	f := open(t, "name: GPU-1, zone: by-name", "systemUUID: "+strings.ToUpper(sampleUUID)+", zone: by-uuid",
		"selector: 'rack in (r1,r2)', zone: by-selector", "name: 'gpu-*', zone: by-glob", "name: late, zone: late")
	racked := map[string]string{"rack": "r2"}
	for name, c := range map[string]struct {
		node             cluster.NodeSpec
		match            providers.Match
		zone, providerID string
	}{
		"a name before a selector": {cluster.NodeSpec{Name: "gpu-1", Labels: racked}, providers.ExactMatch, "by-name", "static://gpu-1"},
		"a UUID":                   {cluster.NodeSpec{Name: "a", SystemUUID: sampleUUID}, providers.ExactMatch, "by-uuid", "static://" + sampleUUID},
		"its other byte order":     {cluster.NodeSpec{Name: "a", SystemUUID: "44454c4c-4200-1035-8052-b4c04f565931"}, providers.ExactMatch, "by-uuid", "static://" + sampleUUID},
		"a selector before a glob": {cluster.NodeSpec{Name: "gpu-2", Labels: racked}, providers.PatternMatch, "by-selector", "static://gpu-2"},
		"a glob":                   {cluster.NodeSpec{Name: "gpu-2.example.com"}, providers.PatternMatch, "by-glob", "static://gpu-2.example.com"},
		"a selector before a name": {cluster.NodeSpec{Name: "late", Labels: racked}, providers.PatternMatch, "by-selector", "static://late"},
		"a name after patterns":    {cluster.NodeSpec{Name: "late"}, providers.ExactMatch, "late", "static://late"},
		"a providerID is kept":     {cluster.NodeSpec{Name: "late", ProviderID: "metal3://a/b/c"}, providers.ExactMatch, "late", "metal3://a/b/c"},
		"nothing":                  {node: cluster.NodeSpec{Name: "my-gpu-1", SystemUUID: "00000000-0000-0000-0000-000000000000"}},
	} {
		query := joining(c.node)
		got := f.lookup(query).Machine
		if match := f.Match(query.Node); match != c.match || got.Zone != c.zone || got.ProviderID != c.providerID {
			t.Errorf("%s: got match %v and %+v, want %+v", name, match, got, c)
		}
	}
}

func TestTwoEntriesForOneNodeAreNamed(t *testing.T) {
	f := open(t, "name: a", "systemUUID: "+sampleUUID)
	result := f.lookup(joining(cluster.NodeSpec{Name: "a", SystemUUID: sampleUUID}))
	expectError(t, result.Err, "static.yaml", "machines[0] (line 2)", "machines[1] (line 3)")
	if !errors.Is(result.Err, providers.ErrAmbiguous) {
		t.Errorf("got %+v, want ErrAmbiguous", result)
	}
}

func TestANodeWaitsForSomebodyElsesProviderID(t *testing.T) {
	f := open(t, "name: a, addresses: [192.0.2.1], waitForProviderID: true")
	waiting := f.lookup(joining(cluster.NodeSpec{Name: "a"})).Machine
	expectError(t, waiting.Incomplete, "waitForProviderID")
	given := f.lookup(joining(cluster.NodeSpec{Name: "a", ProviderID: "metal3://a/b/c"})).Machine
	if waiting.ProviderID != "" || given.Incomplete != nil {
		t.Errorf("got %+v and then %+v", waiting, given)
	}
}

func TestAddresses(t *testing.T) {
	for name, c := range map[string]struct {
		entry, has, nodeIP string
		inService          bool
		want               string
	}{
		"the entry's, in order": {
			entry: "addresses: [192.0.2.2, 'fd00::1', 192.0.2.1], externalAddresses: 198.51.100.1", has: "InternalIP=192.0.2.1 Hostname=a",
			want: "InternalIP=192.0.2.2 InternalIP=fd00::1 InternalIP=192.0.2.1 ExternalIP=198.51.100.1 Hostname=a",
		},
		"the one in service stays first": {
			entry: "addresses: [192.0.2.2, 192.0.2.1]", has: "InternalIP=192.0.2.1", inService: true, want: "InternalIP=192.0.2.1 InternalIP=192.0.2.2",
		},
		"unless it has left the entry":   {entry: "addresses: [192.0.2.2]", has: "InternalIP=192.0.2.1", inService: true, want: "InternalIP=192.0.2.2"},
		"the kubelet's --node-ip":        {nodeIP: "192.0.2.7,fd00::7", has: "InternalIP=192.0.2.1 Hostname=a", want: "InternalIP=192.0.2.7 InternalIP=fd00::7 Hostname=a"},
		"one that is listed as external": {entry: "externalAddresses: [198.51.100.1]", nodeIP: "198.51.100.1", want: "ExternalIP=198.51.100.1"},
		"what the kubelet chose":         {has: "InternalIP=192.0.2.1 Hostname=a", want: "InternalIP=192.0.2.1 Hostname=a"},
		"what another CCM has set":       {has: "InternalIP=192.0.2.1 ExternalIP=198.51.100.1", inService: true, want: "InternalIP=192.0.2.1 ExternalIP=198.51.100.1"},
	} {
		spec := cluster.NodeSpec{Name: "a", Addresses: addresses(c.has), Annotations: map[string]string{cloudapi.AnnotationAlphaProvidedIPAddr: c.nodeIP}}
		got := open(t, "name: a, "+c.entry).lookup(providers.Query{Node: spec.Node(), Initialize: !c.inService}).Machine
		if diff := cmp.Diff(addresses(c.want), got.Addresses); diff != "" || got.Incomplete != nil {
			t.Errorf("%s: %v\n%s", name, got.Incomplete, diff)
		}
	}

	bare := open(t, "name: a").lookup(joining(cluster.NodeSpec{Name: "a", Addresses: addresses("Hostname=a")}))
	expectError(t, bare.Machine.Incomplete, "machines[0] (line 2)", "--node-ip")
}
