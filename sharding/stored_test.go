package sharding

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The literals in this file are what clusters hold. They may be added to, never changed.

func TestStoredFormOfAnOwnerRecord(t *testing.T) {
	node, owner := newNode("sky://east/1"), NodeOwner{Shard: "sky-east", Scope: "sky/123", Handle: "vm-7"}
	SetOwner(node, owner)
	missing(node)

	want := metav1.ObjectMeta{
		Labels: map[string]string{"multiccm.io/shard": "sky-east"},
		Annotations: map[string]string{
			"multiccm.io/scope":         "sky/123",
			"multiccm.io/handle":        "vm-7",
			"multiccm.io/missing-since": "2030-01-01T12:00:00Z",
		},
	}
	if diff := cmp.Diff(want, node.ObjectMeta); diff != "" {
		t.Error(diff)
	}
	if since, marked := MissingSince(node); OwnerOf(node) != owner || !marked || !since.Equal(now) {
		t.Errorf("read back %+v, missing since %v", OwnerOf(node), since)
	}

	SetOwner(node, NodeOwner{Shard: "sky-west", Scope: "sky/456"})
	if diff := cmp.Diff(map[string]string{"multiccm.io/scope": "sky/456"}, node.Annotations); diff != "" {
		t.Errorf("a new record must replace the handle and missing-since: %s", diff)
	}
}

func TestStoredFormOfAShardStatus(t *testing.T) {
	stored := map[string]string{
		"multiccm.io/schemes":  "sky,cloud",
		"multiccm.io/selector": "pool=a",
		"multiccm.io/scopes":   `{"one":"sky/1","two":"sky/2"}`,
	}
	read, written := ReadShardStatus(stored), map[string]string{}
	read.Write(written)
	if diff := cmp.Diff(stored, written); diff != "" {
		t.Error(diff)
	}
	if read.Scopes["two"] != "sky/2" || !read.Serves([]string{"cloud"}) {
		t.Errorf("read %+v", read)
	}

	ShardStatus{}.Write(written)
	if selector := ReadShardStatus(written).Selector; !selector.Empty() {
		t.Errorf("a nil selector reads back as %q", selector)
	}
}

func shardLease(name, holder, scopes string, renewed time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{ScopesAnnotation: scopes, schemesAnnotation: "sky"}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &holder, RenewTime: ptr.To(metav1.NewMicroTime(renewed)), LeaseDurationSeconds: ptr.To[int32](15),
		},
	}
}

func TestPeersOf(t *testing.T) {
	peers := PeersOf([]*coordinationv1.Lease{
		shardLease("multiccm-sky", "a", `{"e":"east"}`, now),
		shardLease("multiccm-sky-twin", "", `{"x":"west","y":"east"}`, now),
		shardLease("multiccm-sky-west", "b", `{"e":"west"}`, now),
		shardLease("multiccm-sky-old", "c", `{"e":"east"}`, now.Add(-time.Hour)),
		shardLease("multiccm.default-load-balancer", "", "", now),
		shardLease("kube-scheduler", "d", "", now),
	})
	if len(peers) != 4 || !peers["sky"].HeldUntil.Equal(now.Add(15*time.Second)) || !peers["sky-twin"].HeldUntil.Equal(now) {
		t.Errorf("got %+v", peers)
	}
	if diff := cmp.Diff([]Name{"sky-twin"}, peers.Overlapping("sky", now)); diff != "" {
		t.Errorf("overlapping shards: %s", diff)
	}
	if !peers.HasSibling(Shard{Name: "sky", Type: regional("sky")}) || peers.HasSibling(Shard{Name: "sea", Type: regional("sea")}) {
		t.Error("a sibling is another shard of the same scheme")
	}
}

func TestScopesAreAddedButNeverReplaced(t *testing.T) {
	recorded := Scopes{"down": "1", "swapped": "2", "removed": "3"}
	got := recorded.Extend([]string{"down", "swapped", "added", "unseen"}, Scopes{"swapped": "9", "added": "4"})
	if diff := cmp.Diff(Scopes{"down": "1", "swapped": "2", "added": "4"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseName(t *testing.T) {
	for text, typeName := range map[string]string{
		"aws": "aws", "aws-us-east-1": "aws", "a-" + strings.Repeat("b", 58): "a",
		"": "", "AWS": "", "aws_east": "", "aws-": "", "aws.east": "", "a-" + strings.Repeat("b", 59): "",
	} {
		if name, err := ParseName(text); name.Type() != typeName || (err == nil) != (typeName != "") {
			t.Errorf("ParseName(%q) = %q, %v", text, name, err)
		}
	}
}

func FuzzReadShardStatus(f *testing.F) {
	f.Add("sky", `{"a":"b"}`, "pool in (a,b)")
	f.Add(",", `{"a":1}`, "((")
	f.Fuzz(func(t *testing.T, schemes, scopes, selector string) {
		first, second := map[string]string{}, map[string]string{}
		ReadShardStatus(map[string]string{schemesAnnotation: schemes, ScopesAnnotation: scopes, selectorAnnotation: selector}).Write(first)
		ReadShardStatus(first).Write(second)
		if first[ScopesAnnotation] != second[ScopesAnnotation] {
			t.Errorf("a second round trip turned %v into %v", first, second)
		}
	})
}
