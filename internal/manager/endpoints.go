package manager

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

// wrongScopeError refuses an endpoint that reaches another scope, such as another
// account, than the shard's Lease records for it.
type wrongScopeError struct {
	shard                    sharding.Name
	namespace                string
	endpoint, recorded, seen string
}

func (e *wrongScopeError) Error() string {
	return fmt.Sprintf("endpoint %s reaches %s, but shard %s is recorded as %s: fix the credentials, use another shard name, "+
		"or re-scope the shard with: kubectl -n %s annotate lease %s %s-",
		e.endpoint, e.seen, e.shard, e.recorded, e.namespace, e.shard.Lease(), sharding.ScopesAnnotation)
}

// endpoints holds the last probe and the scope of each of a backend's endpoints,
// and compares the scopes with those that the shard's Lease records.
type endpoints struct {
	shard     sharding.Name
	namespace string
	recorded  func() sharding.Scopes
	names     []string

	mu     sync.Mutex
	seen   sharding.Scopes
	probes map[string]providers.Endpoint

	// last caches the result of scopes, which is called for every decision about a Node.
	last struct {
		recorded, seen sharding.Scopes
		list           []string
	}
}

func newEndpoints(shard sharding.Name, namespace string, recorded func() sharding.Scopes) *endpoints {
	return &endpoints{shard: shard, namespace: namespace, recorded: recorded, seen: sharding.Scopes{}, probes: map[string]providers.Endpoint{}}
}

// admit implements providers.Options.AdmitScope.
func (e *endpoints) admit(endpoint, scope string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seen[endpoint] = scope
	return e.mismatchLocked(endpoint)
}

func (e *endpoints) mismatchLocked(endpoint string) error {
	recorded := e.recorded()
	if !recorded.Contradicts(endpoint, e.seen[endpoint]) {
		return nil
	}
	return &wrongScopeError{
		shard:     e.shard,
		namespace: e.namespace,
		endpoint:  endpoint,
		recorded:  recorded[endpoint],
		seen:      e.seen[endpoint],
	}
}

func (e *endpoints) record(probed providers.Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.probes[probed.Name] = probed
	if probed.Scope != "" {
		e.seen[probed.Name] = probed.Scope
	}
}

// extend adds what has been seen to what is recorded.
func (e *endpoints) extend(recorded sharding.Scopes) sharding.Scopes {
	e.mu.Lock()
	defer e.mu.Unlock()
	return recorded.Extend(e.names, e.seen)
}

// scopes lists the result of extend. The list is shared, and recorded must never change.
func (e *endpoints) scopes(recorded sharding.Scopes) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := &e.last; !maps.Equal(recorded, last.recorded) || !maps.Equal(e.seen, last.seen) {
		last.recorded = recorded
		last.seen = maps.Clone(e.seen)
		last.list = recorded.Extend(e.names, e.seen).List()
	}
	return e.last.list
}

// health returns the state of each endpoint. It compares scopes with the current
// Lease, which may have changed since the last probe.
func (e *endpoints) health() map[string]shardstatus.EndpointHealth {
	e.mu.Lock()
	defer e.mu.Unlock()
	health := make(map[string]shardstatus.EndpointHealth, len(e.names))
	for _, name := range e.names {
		last, probed := e.probes[name]
		state, err := shardstatus.EndpointFailing, last.Err
		mismatch := e.mismatchLocked(name)
		switch {
		case mismatch != nil:
			state, err = shardstatus.EndpointWrongScope, mismatch
		case !probed, errors.As(err, new(*wrongScopeError)):
			state, err = shardstatus.EndpointPending, nil
		case err == nil:
			state = shardstatus.EndpointHealthy
		case errors.Is(err, providers.ErrRejected):
			state = shardstatus.EndpointRejected
		}
		entry := shardstatus.EndpointHealth{State: state, Auxiliary: last.Auxiliary}
		if err != nil {
			entry.Message = abridge(err.Error())
		}
		health[name] = entry
	}
	return health
}

// primary returns the states of the endpoints that are not auxiliary.
func (e *endpoints) primary() []shardstatus.EndpointState {
	var states []shardstatus.EndpointState
	for _, health := range e.health() {
		if !health.Auxiliary {
			states = append(states, health.State)
		}
	}
	return states
}

// healthy reports whether every endpoint is healthy.
func (e *endpoints) healthy() bool {
	for _, health := range e.health() {
		if health.State != shardstatus.EndpointHealthy {
			return false
		}
	}
	return true
}

// askForRebuild reports whether a probe has said that only a new backend would work.
func (e *endpoints) askForRebuild() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, probed := range e.probes {
		if errors.Is(probed.Err, providers.ErrTryAgain) {
			return true
		}
	}
	return false
}

// usable reports whether some endpoint has been probed and has not rejected this
// replica. An unreachable endpoint counts as usable, because another replica
// would do no better.
func (e *endpoints) usable() bool {
	states := e.primary()
	return len(states) == 0 || slices.Contains(states, shardstatus.EndpointHealthy) || slices.Contains(states, shardstatus.EndpointFailing)
}

// allRejected reports whether every endpoint has rejected the credentials or has the wrong scope.
func (e *endpoints) allRejected() bool {
	states := e.primary()
	return len(states) > 0 && !slices.ContainsFunc(states, func(state shardstatus.EndpointState) bool {
		return state != shardstatus.EndpointRejected && state != shardstatus.EndpointWrongScope
	})
}
