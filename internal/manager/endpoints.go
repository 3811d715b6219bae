package manager

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/multiccm/multiccm/internal/sharding"
	"github.com/multiccm/multiccm/providers"
)

// endpoints is what a backend has learned about its endpoints, held against
// what the shard's Lease records.
type endpoints struct {
	shard     sharding.Name
	namespace string
	recorded  func() sharding.Scopes
	names     []string

	mu     sync.Mutex
	seen   sharding.Scopes
	probes map[string]error

	// last is the last answer of scopes, which is asked at every judgement of a Node.
	last struct {
		recorded, seen sharding.Scopes
		list           []string
	}
}

func newEndpoints(shard sharding.Name, namespace string, recorded func() sharding.Scopes) *endpoints {
	return &endpoints{shard: shard, namespace: namespace, recorded: recorded, seen: sharding.Scopes{}, probes: map[string]error{}}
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
	return &sharding.WrongScopeError{
		Shard:     e.shard,
		Namespace: e.namespace,
		Endpoint:  endpoint,
		Recorded:  recorded[endpoint],
		Seen:      e.seen[endpoint],
	}
}

func (e *endpoints) record(probed providers.Endpoint) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.probes[probed.Name] = probed.Err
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
		last.recorded, last.seen, last.list = recorded, maps.Clone(e.seen), recorded.Extend(e.names, e.seen).List()
	}
	return e.last.list
}

// health judges scopes by the Lease of now, which may be newer than the last probe.
func (e *endpoints) health() map[string]sharding.EndpointHealth {
	e.mu.Lock()
	defer e.mu.Unlock()
	health := make(map[string]sharding.EndpointHealth, len(e.names))
	for _, name := range e.names {
		err, probed := e.probes[name]
		state := sharding.EndpointFailing
		switch mismatch := e.mismatchLocked(name); {
		case mismatch != nil:
			state, err = sharding.EndpointWrongScope, mismatch
		case !probed, errors.As(err, new(*sharding.WrongScopeError)):
			state, err = sharding.EndpointPending, nil
		case err == nil:
			state = sharding.EndpointHealthy
		case errors.Is(err, providers.ErrRejected):
			state = sharding.EndpointRejected
		}
		entry := sharding.EndpointHealth{State: state}
		if err != nil {
			entry.Message = abridge(err.Error())
		}
		health[name] = entry
	}
	return health
}

// count returns how many endpoints are in one of the states.
func (e *endpoints) count(states ...sharding.EndpointState) int {
	n := 0
	for _, health := range e.health() {
		if slices.Contains(states, health.State) {
			n++
		}
	}
	return n
}

// usable reports whether some endpoint has been probed and has not turned this
// replica away. One that is unreachable has not: other replicas fare no better.
func (e *endpoints) usable() bool {
	return len(e.names) == 0 || e.count(sharding.EndpointHealthy, sharding.EndpointFailing) > 0
}

// shutOut reports whether every endpoint has turned this replica away.
func (e *endpoints) shutOut() bool {
	return len(e.names) > 0 && e.count(sharding.EndpointRejected, sharding.EndpointWrongScope) == len(e.names)
}
