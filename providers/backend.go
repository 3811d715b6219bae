package providers

import (
	"context"
	"errors"
)

// ErrRejected marks credentials that an endpoint has refused. Do not use it for
// an endpoint that cannot be reached.
var ErrRejected = errors.New("credentials rejected")

// Backend is one shard's connection to its cloud. It is kept across the shard's
// leadership terms, and is safe for concurrent use. Its errors contain no secret.
type Backend interface {
	// Lookup reads the machines of a batch of Nodes from the cloud, never from
	// a cache. It calls answer with a query's index once, as soon as that result
	// is known, so that a slow endpoint delays only the queries that need it.
	// It may call answer concurrently, but not after it has returned. A query
	// left unanswered counts as Unknown. Lookup returns promptly when ctx ends.
	Lookup(ctx context.Context, queries []Query, answer func(index int, result Result))

	// Probe checks all endpoints concurrently, and calls report for each as soon
	// as its state is known. Every replica calls it, as often as every 3 seconds.
	// So it must be cheap, and must not repeat a rejected password often enough
	// to lock the account.
	Probe(ctx context.Context, report func(Endpoint))

	// Endpoints returns the names that Probe reports, without calling the cloud.
	Endpoints() []string

	// Close logs out and frees what the backend holds.
	Close(ctx context.Context) error
}

// Endpoint is the state of one API that a backend talks to.
type Endpoint struct {
	// Name stays the same across restarts and changes of credentials.
	Name string

	// Scope is the part of the cloud that the endpoint shows, such as an account and
	// region. It is stored on Nodes and Leases, so its format can never change.
	// It is empty while unknown.
	Scope string

	// Auxiliary marks an endpoint that serves no machines, such as a network API.
	// It has no scope, and its state does not affect which replica leads.
	Auxiliary bool

	// Err is nil if the endpoint works. It wraps ErrRejected, or the error of
	// Options.AdmitScope, where one of those is the cause.
	Err error
}

// ChangeFeed is an optional part of a Backend. A backend that answers Vanished
// needs one, because the time at which a machine disappeared decides whether
// its Node is deleted at once or after the grace period.
type ChangeFeed interface {
	// WatchMachines calls changed with the key of any machine that Lookup has
	// found and that may since have changed or disappeared. It is only a hint
	// to look again. It outlasts outages, and returns when ctx ends.
	WatchMachines(ctx context.Context, changed func(id string))
}

// ScopeChecker is an optional part of a Backend. Credentials that have lost their
// rights show no machine at all, and the deletion brake holds while that may be
// so. Without a ScopeChecker, only the machines of other Nodes can disprove it.
type ScopeChecker interface {
	// ShowsAnyMachine asks the cloud whether the credentials can see at least one
	// machine in scope, of any cluster and in any state. It is cheap.
	ShowsAnyMachine(ctx context.Context, scope string) (bool, error)
}

// TermFollower is an optional part of a Backend that has background work. That work
// runs only during a leadership term, so never on a standby or in a dry run.
type TermFollower interface {
	// BeginTerm is called before the controllers start, and again if it fails.
	// ctx ends when they stop.
	BeginTerm(ctx context.Context) error
}
