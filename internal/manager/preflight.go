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

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/sharding/lease"
)

const (
	preflightTimeout = 30 * time.Second

	// preflightSample is how many Nodes are looked up.
	preflightSample = 20

	// ReadLoadBalancers is a key of PreflightResult.FailedReads.
	ReadLoadBalancers = "load balancers"
)

// PreflightResult is the outcome of loading a shard's configuration, and reading its cloud once.
type PreflightResult struct {
	// Health is what a leader would publish.
	Health   shardstatus.Health
	Warnings []string

	// FailedReads maps what could not be read, such as "routes", to the error.
	FailedReads map[string]error

	// Secrets are those that the configuration reads through the API server.
	Secrets []types.NamespacedName
}

// Preflight tries a shard's configuration and credentials, for "multiccm doctor".
// It takes no Lease, and its transports refuse every write.
func Preflight(ctx context.Context, config Config, shard ShardConfig, secrets coreclient.SecretsGetter, peers sharding.Peers, nodes []*v1.Node) PreflightResult {
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	var result PreflightResult
	var closed lease.Fence
	tracker := inputs.NewTracker(secrets)
	shard.Type = RecoverPanics(shard.Type)
	b, err := newBackend(ctx, config, shard, backendEnv{
		inputs: tracker,
		warn:   func(message string) { result.Warnings = append(result.Warnings, message) },
		guard: func(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
			return closed.Transport(next, func(req *http.Request) bool { return classify(req).Write })
		},
		kube:  fenced(config.Kube, &closed),
		node:  func(name string) *v1.Node { return findNode(nodes, name) },
		peers: func() sharding.Peers { return peers },
	})
	result.Secrets = tracker.Secrets()
	if err != nil {
		result.Health = shardstatus.Health{ConfigError: err.Error(), ControllerConfig: controllerConfig(shard.Controllers, nil, false)}
		return result
	}
	defer b.retire(ctx)

	probe(ctx, b.Backend, b.endpoints.names, b.endpoints.record)
	result.Health = b.health()
	if b.endpoints.healthy() {
		result.FailedReads = tryReads(ctx, b, sample(b.view(), nodes))
	}
	return result
}

func findNode(nodes []*v1.Node, name string) *v1.Node {
	for _, node := range nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// sample returns queries for some of the shard's Ready Nodes, whose machines must exist.
func sample(view sharding.View, nodes []*v1.Node) []providers.Query {
	var queries []providers.Query
	for _, node := range nodes {
		status := nodestate.Status{Node: node, Ownership: view.Ownership(node)}
		if status.Relation.OwnedOrCandidate() && nodeinfo.ReadinessOf(node).Ready && len(queries) < preflightSample {
			query := status.Query()
			query.Initialize = true
			queries = append(queries, query)
		}
	}
	return queries
}

func tryReads(ctx context.Context, b *backend, queries []providers.Query) map[string]error {
	settings := b.config.Controllers
	reads := map[string]func() error{"machines": func() error { return tryLookup(ctx, b.Backend, queries) }}
	if routes, offered := settings.Routes(b.Backend); offered && len(settings.ClusterCIDRs) > 0 {
		reads["routes"] = func() error {
			_, err := routes.Tables(ctx)
			return err
		}
	}
	if b.loadBalancers != nil {
		reads[ReadLoadBalancers] = func() error {
			_, err := b.loadBalancers.Exists(ctx, &v1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: "multiccm", Name: "preflight", UID: "00000000-0000-0000-0000-000000000000"},
				Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer},
			})
			return err
		}
	}
	failed := map[string]error{}
	for what, read := range reads {
		if err := read(); err != nil {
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
		found = found || nodestate.Observation{Result: result}.Found()
		if result.Err != nil && !errors.Is(result.Err, providers.ErrForeignID) {
			failure = result.Err
		}
	})
	if errors.Is(failure, providers.ErrNoTerm) {
		return nil
	}
	anyOwned := slices.ContainsFunc(queries, func(q providers.Query) bool { return q.Scope != "" })
	if failure == nil && anyOwned && !found {
		return errors.New("the credentials see none of the machines of the shard's Ready Nodes")
	}
	return failure
}
