package doctor_test

import (
	"errors"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestLeases(t *testing.T) {
	elsewhere := func(expiredFor time.Duration) []*coordinationv1.Lease {
		lease := snapshot.Shard{Name: "zeta", ExpiredFor: expiredFor}.Lease()
		lease.Namespace = "other"
		return []*coordinationv1.Lease{lease}
	}
	expired := func(since time.Duration) []snapshot.Shard { return []snapshot.Shard{{Name: "acme", ExpiredFor: since}} }
	run(t, map[string]scenario{
		"a healthy shard":              {},
		"no shard":                     {shards: []snapshot.Shard{}, want: []string{"warning NoShard"}},
		"a shard in another namespace": {otherLeases: elsewhere(0), want: []string{"error LeaseNamespace lease/other/multiccm-zeta"}},
		"an old Lease in another one":  {otherLeases: elsewhere(time.Minute)},
		"a Lease that has run out":     {shards: expired(3 * time.Minute), want: []string{"error NoHolder shard/acme"}, cause: "no holder for 3m"},
		"a retired shard":              {shards: expired(time.Hour), want: []string{"warning NoHolder shard/acme"}, cause: "has no Nodes"},
		"an abandoned shard with Nodes": {
			shards: expired(time.Hour), nodes: []*v1.Node{machine("a", snapshot.OwnedBy("acme"))},
			want: []string{"error NoHolder shard/acme"},
		},
		"an owner without a Lease": {
			nodes: []*v1.Node{machine("a", snapshot.OwnedBy("acme-old"))},
			want:  []string{"warning NoHolder shard/acme-old"}, cause: "has no Lease",
		},
		"an unfinished migration": {
			shards: []snapshot.Shard{{Name: "acme", Health: shardstatus.Health{WaitingForLease: "stock"}}},
			want:   []string{"warning WaitingForLease shard/acme"}, cause: "Lease stock",
		},
	})
}

func TestHealth(t *testing.T) {
	reports := func(health shardstatus.Health) []snapshot.Shard {
		return []snapshot.Shard{{Name: "acme", Health: health}}
	}
	endpoint := func(state shardstatus.EndpointState) []snapshot.Shard {
		return reports(shardstatus.Health{Endpoints: map[string]shardstatus.EndpointHealth{"east": {State: state, Message: "why"}}})
	}
	run(t, map[string]scenario{
		"an endpoint that is not probed yet": {shards: endpoint(shardstatus.EndpointPending)},
		"one that fails":                     {shards: endpoint(shardstatus.EndpointFailing), want: []string{"error EndpointFailing shard/acme"}, cause: "east: why"},
		"one that refuses the login":         {shards: endpoint(shardstatus.EndpointRejected), want: []string{"error CredentialsRejected shard/acme"}},
		"one in another account":             {shards: endpoint(shardstatus.EndpointWrongScope), want: []string{"error ScopeMismatch shard/acme"}},
		"a bad reload": {
			shards: reports(shardstatus.Health{ConfigError: "line 2"}),
			want:   []string{"error ConfigInvalid shard/acme"}, cause: "line 2",
		},
		"a bad section": {
			shards: reports(shardstatus.Health{Disabled: map[string]string{"routes": "no router"}}),
			want:   []string{"error FeatureDisabled shard/acme"}, cause: "routes is turned off: no router",
		},
		"a former holder's report does not count": {
			shards: []snapshot.Shard{{Name: "acme", ExpiredFor: time.Minute, Health: shardstatus.Health{ConfigError: "line 2"}}},
			want:   []string{"error NoHolder shard/acme"},
		},
	})
}

func TestWarningsOnLeases(t *testing.T) {
	event := func(lease, reason string, age time.Duration) *v1.Event {
		return &v1.Event{
			InvolvedObject: v1.ObjectReference{Kind: "Lease", Name: lease},
			Reason:         reason, Message: "why", LastTimestamp: metav1.NewTime(snapshot.Now().Add(-age)),
		}
	}
	warnings := func(events ...*v1.Event) doctor.Input { return doctor.Input{LeaseWarnings: events} }
	invalid := event("multiccm-zeta", "ConfigInvalid", time.Hour)
	run(t, map[string]scenario{
		"the latest says why a shard has no Lease": {
			input: warnings(event("multiccm-zeta", "CredentialsRejected", 5*time.Minute), invalid),
			want:  []string{"error CredentialsRejected shard/zeta"}, cause: "5m ago: why",
		},
		"the shard has found a holder since": {input: warnings(event("multiccm-acme", "ConfigInvalid", time.Minute))},
		"doctor has just tried the shard": {
			input: doctor.Input{LeaseWarnings: []*v1.Event{invalid}, Preflights: []doctor.Preflight{{Shard: "zeta"}}},
		},
		"another program's Lease": {input: warnings(event("kube-scheduler", "ConfigInvalid", 0))},
		"another reason":          {input: warnings(event("multiccm-zeta", "ConfigWarning", 0))},
	})
}

func TestPreflights(t *testing.T) {
	tried := func(result manager.PreflightResult, denied ...string) doctor.Input {
		return doctor.Input{Preflights: []doctor.Preflight{{Shard: "acme", PreflightResult: result, User: "ann", Denied: denied}}}
	}
	invalid := shardstatus.Health{ConfigError: "line 2"}
	run(t, map[string]scenario{
		"a sound shard that is not installed yet": {shards: []snapshot.Shard{}, input: tried(manager.PreflightResult{})},
		"an unknown key": {
			input: tried(manager.PreflightResult{Warnings: []string{"unknown key"}}),
			want:  []string{"warning ConfigWarning shard/acme"}, cause: "unknown key",
		},
		"a read that the cloud denies": {
			input: tried(manager.PreflightResult{FailedReads: map[string]error{"routes": errors.New("denied")}}),
			want:  []string{"error CloudRights shard/acme"}, cause: "Reading routes fails: denied",
		},
		"missing Kubernetes rights": {
			input: tried(manager.PreflightResult{}, "delete nodes", "create events"),
			want:  []string{"error KubernetesRights shard/acme"}, cause: "ann may not: delete nodes; create events.",
		},
		"a fault that the holder reports too is listed once": {
			shards: []snapshot.Shard{{Name: "acme", Health: invalid}}, input: tried(manager.PreflightResult{Health: invalid}),
			want: []string{"error ConfigInvalid shard/acme"},
		},
		"a read that doctor itself is denied": {
			input: doctor.Input{Unread: []error{errors.New("listing Events: forbidden")}},
			want:  []string{"warning CheckSkipped"}, cause: "listing Events",
		},
	})
}

func TestOverlappingScopes(t *testing.T) {
	pair := func(a, b labels.Set) []snapshot.Shard {
		return []snapshot.Shard{{Name: "acme-a", Scope: "one", Selector: a}, {Name: "acme-b", Scope: "one", Selector: b}}
	}
	overlap := []string{"warning ScopeOverlap shard/acme-a shard/acme-b"}
	blue, large := labels.Set{"pool": "blue"}, labels.Set{"size": "large"}
	run(t, map[string]scenario{
		"two scopes":                      {shards: []snapshot.Shard{{Name: "acme-a"}, {Name: "acme-b"}}},
		"one scope":                       {shards: pair(nil, nil), want: overlap},
		"only one shard has a selector":   {shards: pair(blue, nil), want: overlap},
		"selectors that divide the Nodes": {shards: pair(blue, large), nodes: []*v1.Node{machine("a", labelled("pool", "blue"))}},
		"a Node that both select": {
			shards: pair(blue, large), nodes: []*v1.Node{machine("a", labelled("pool", "blue"), labelled("size", "large"))},
			want: overlap,
		},
		"one of the two is retired": {
			shards: []snapshot.Shard{{Name: "acme-a", Scope: "one", ExpiredFor: time.Hour}, {Name: "acme-b", Scope: "one"}},
			want:   []string{"warning NoHolder shard/acme-a"},
		},
	})
}
