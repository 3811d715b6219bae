package aws

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

const (
	// maxChunksInFlight bounds the concurrent calls of one Lookup, and with that its
	// memory and its share of the account's rate limit.
	maxChunksInFlight = 8

	// describeTimeout bounds one listing, with all its pages and retries.
	describeTimeout = 20 * time.Second
)

var errUnexpectedMachine = errors.New("garbled answer: EC2 listed a machine that was not asked for")

// request is one query of a Lookup, with its search and its callback.
type request struct {
	providers.Query
	search

	// answer may be called again; only the first result counts.
	answer func(providers.Result)
}

// requests groups the requests that search for the same value, so that it is sent once.
type requests map[string][]*request

func (rs requests) add(r *request) { rs[r.value] = append(rs[r.value], r) }

func (rs requests) values() []string { return slices.Sorted(maps.Keys(rs)) }

func (rs requests) all() []*request { return slices.Concat(slices.Collect(maps.Values(rs))...) }

// chunks splits the requests into groups of at most size values.
func (rs requests) chunks(size int) []requests {
	var chunks []requests
	for values := range slices.Chunk(rs.values(), size) {
		chunk := make(requests, len(values))
		for _, value := range values {
			chunk[value] = rs[value]
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

func fail(rs []*request, err error) {
	for _, r := range rs {
		r.answer(providers.Result{Err: err})
	}
}

// answerNotFound answers that scope does not have the machines. An unknown scope is
// left out of Searched, so that the result cannot cause a deletion.
func answerNotFound(rs []*request, scope string) {
	for _, r := range rs {
		result := providers.Result{State: providers.NotFound}
		if scope != "" {
			result.Searched = []string{scope}
		}
		r.answer(result)
	}
}

// lookup is the state of one call of Lookup.
type lookup struct {
	*backend
	session *cloud.Session
	tasks   sync.WaitGroup
	slots   chan struct{}
}

func (b *backend) newLookup(session *cloud.Session) *lookup {
	return &lookup{backend: b, session: session, slots: make(chan struct{}, maxChunksInFlight)}
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	if len(queries) == 0 {
		return
	}
	all := make([]*request, len(queries))
	for i, query := range queries {
		var once sync.Once
		all[i] = &request{Query: query, answer: func(result providers.Result) { once.Do(func() { answer(i, result) }) }}
	}
	if err := b.resolve(ctx, all); err != nil {
		fail(all, err)
	}
}

// resolve answers every request, or returns an error that applies to them all.
func (b *backend) resolve(ctx context.Context, all []*request) error {
	region, err := b.cloud.Region(ctx)
	if err != nil {
		return err
	}
	byKind := planAll(all, region)
	if len(byKind) == 0 {
		return nil
	}
	session, err := b.cloud.Session(ctx)
	if err != nil {
		return err
	}
	scope, err := session.Admit()
	if err != nil {
		return err
	}

	l := b.newLookup(session)
	defer l.tasks.Wait()
	if scope == "" {
		// No call is made and the account is unknown, so AWS may not even be reachable.
		fail(byKind[noSearch].all(), cloud.ErrNoScope)
	} else {
		answerNotFound(byKind[noSearch].all(), scope)
	}
	l.startInstances(ctx, byKind[byInstanceID])
	l.startChunks(ctx, byKind[byPrivateDNSName].chunks(cloud.MaxFilterValues), l.claimByName)
	// One filter value is kept for the VPC.
	l.startChunks(ctx, byKind[byFargateAddress].chunks(cloud.MaxFilterValues-1), l.findFargate)
	return nil
}

// planAll groups requests by their kind of search, and fails those that cannot be searched for.
func planAll(all []*request, region string) map[searchKind]requests {
	byKind := map[searchKind]requests{}
	for _, r := range all {
		var err error
		r.search, err = plan(r.Query, region)
		if err != nil {
			r.answer(providers.Result{Err: err})
			continue
		}
		if byKind[r.kind] == nil {
			byKind[r.kind] = requests{}
		}
		byKind[r.kind].add(r)
	}
	return byKind
}

// startChunks runs find on each chunk. If find fails, the requests that it left
// unanswered get the error.
func (l *lookup) startChunks(ctx context.Context, chunks []requests, find func(context.Context, requests) error) {
	for _, chunk := range chunks {
		l.start(chunk.all(), func() error {
			l.slots <- struct{}{}
			defer func() { <-l.slots }()
			return find(ctx, chunk)
		})
	}
}

// start runs a task that answers rs, on a goroutine of its own. If the task fails
// or panics, the requests that it left unanswered get the error.
func (l *lookup) start(rs []*request, task func() error) {
	l.tasks.Go(func() {
		if err := panics.Recover(task); err != nil {
			fail(rs, err)
		}
	})
}

// admit returns the session's scope after a read that returned found machines. The
// scope may be unknown only if none was found.
func (l *lookup) admit(found int) (string, error) {
	scope, err := l.session.Admit()
	if err == nil && scope == "" && found > 0 {
		err = cloud.ErrNoScope
	}
	return scope, err
}
