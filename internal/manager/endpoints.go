package manager

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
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
	probes map[string]providers.Endpoint

	// last is the last answer of scopes, which is asked at every judgement of a Node.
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
		last, probed := e.probes[name]
		state, err := sharding.EndpointFailing, last.Err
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

// primary returns the states of the endpoints that know machines.
func (e *endpoints) primary() []sharding.EndpointState {
	health := e.health()
	e.mu.Lock()
	defer e.mu.Unlock()
	var states []sharding.EndpointState
	for _, name := range e.names {
		if !e.probes[name].Auxiliary {
			states = append(states, health[name].State)
		}
	}
	return states
}

// healthy reports whether every endpoint is.
func (e *endpoints) healthy() bool {
	for _, health := range e.health() {
		if health.State != sharding.EndpointHealthy {
			return false
		}
	}
	return true
}

// usable reports whether some endpoint has been probed and has not turned this
// replica away. One that is unreachable has not: other replicas fare no better.
func (e *endpoints) usable() bool {
	states := e.primary()
	return len(states) == 0 || slices.Contains(states, sharding.EndpointHealthy) || slices.Contains(states, sharding.EndpointFailing)
}

// shutOut reports whether every endpoint has turned this replica away.
func (e *endpoints) shutOut() bool {
	states := e.primary()
	return len(states) > 0 && !slices.ContainsFunc(states, func(state sharding.EndpointState) bool {
		return state != sharding.EndpointRejected && state != sharding.EndpointWrongScope
	})
}
