package manager

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/controllers/machines"
	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

const (
	trialTimeout = 30 * time.Second
	trialSample  = 20
)

// Trial is the outcome of loading a shard's configuration, and reading its cloud once.
type Trial struct {
	// Health is what a holder would publish.
	Health   sharding.Health
	Warnings []string

	// FailedReads is by what was read, such as "routes".
	FailedReads map[string]error

	// Secrets are those that the configuration reads through the API.
	Secrets []types.NamespacedName
}

// Try takes no Lease, and its transport refuses every write to the cloud.
func Try(ctx context.Context, config Config, shard ShardConfig, secrets coreclient.SecretsGetter, peers sharding.Peers, nodes []*v1.Node) Trial {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	shard.Type = ContainType(shard.Type)
	t := Trial{Health: sharding.Health{Disabled: map[string]string{}, Duties: shard.Controllers.Duties(nil)}}
	tracker := inputs.NewTracker(secrets)
	e := newEndpoints(shard.Name, config.Election.Namespace, func() sharding.Scopes { return peers[shard.Name].Scopes })
	backend, err := shard.Type.New(ctx, providers.Options{
		Shard:       string(shard.Name),
		ClusterName: config.ClusterName,
		ConfigPath:  shard.ConfigPath,
		Inputs:      tracker,
		Warn:        func(message string) { t.Warnings = append(t.Warnings, message) },
		Disable:     func(feature string, cause error) { t.Health.Disabled[feature] = abridge(cause.Error()) },
		Guard: func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
			return new(lease.Fence).Transport(next, func(req *http.Request) bool { return classify(req).Write })
		},
		AdmitScope: e.admit,
		Kube:       confined(fenced(config.Kube, &lease.Fence{}), shard.Name, func(string) sharding.Relation { return sharding.Foreign }),
		Clock:      config.Clock,
	})
	t.Secrets = tracker.Secrets()
	if err != nil {
		t.Health.ConfigError = err.Error()
		return t
	}
	defer closeBackend(ctx, backend)

	e.names = backend.Endpoints()
	probe(ctx, backend, e.names, e.record)
	t.Health.Endpoints, t.Health.Duties = e.health(), shard.Controllers.Duties(backend)
	if e.healthy() {
		view := sharding.View{Shard: shard.Shard, Scopes: e.scopes(nil), Peers: peers, Now: config.Clock.Now()}
		t.FailedReads = tryReads(ctx, shard, backend, sample(view, nodes))
	}
	return t
}

// sample returns questions about some of the shard's Ready Nodes, whose machines must exist.
func sample(view sharding.View, nodes []*v1.Node) []providers.Query {
	var queries []providers.Query
	for _, node := range nodes {
		status := machines.Status{Node: node, Ownership: view.Judge(node)}
		if status.Relation >= sharding.Candidate && sharding.ReadinessOf(node).Ready && len(queries) < trialSample {
			query := status.Query()
			query.Initialize = true
			queries = append(queries, query)
		}
	}
	return queries
}

func tryReads(ctx context.Context, shard ShardConfig, backend providers.Backend, queries []providers.Query) map[string]error {
	reads := map[string]func() error{"machines": func() error { return tryLookup(ctx, backend, queries) }}
	if routes, offered := shard.Controllers.Routes(backend); offered && len(shard.Controllers.ClusterCIDRs) > 0 {
		reads["routes"] = func() error {
			_, err := routes.Tables(ctx)
			return err
		}
	}
	if loadBalancers, offered := shard.Controllers.LoadBalancers(backend); offered {
		reads["load balancers"] = func() error {
			_, err := loadBalancers.Exists(ctx, &v1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: "multiccm", Name: "trial", UID: "00000000-0000-0000-0000-000000000000"},
				Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
			})
			return err
		}
	}
	failed := map[string]error{}
	for what, read := range reads {
		if err := panics.Recover(read); err != nil {
			failed[what] = err
		}
	}
	return failed
}

func tryLookup(ctx context.Context, backend providers.Backend, queries []providers.Query) error {
	if len(queries) == 0 {
		return nil
	}
	var mu sync.Mutex
	var failure error
	found := false
	backend.Lookup(ctx, queries, func(_ int, result providers.Result) {
		mu.Lock()
		defer mu.Unlock()
		found = found || machines.Reading{Result: result}.Found()
		if result.Err != nil && !errors.Is(result.Err, providers.ErrForeignID) {
			failure = result.Err
		}
	})
	if anyStamped := slices.ContainsFunc(queries, func(q providers.Query) bool { return q.Scope != "" }); failure == nil && anyStamped && !found {
		return errors.New("the credentials see none of the machines of the shard's Ready Nodes")
	}
	return failure
}
