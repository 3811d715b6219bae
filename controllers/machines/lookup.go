package machines

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// lookupTimeout keeps a backend that hangs from holding its Nodes for ever.
const lookupTimeout = 45 * time.Second

var errNoAnswer = errors.New("the backend gave no answer")

// question is a Query and where its Result goes.
type question struct {
	query providers.Query
	reply func(providers.Result)
}

// ask replies to every question exactly once, whatever the backend does.
func ask(ctx context.Context, t providers.Type, backend providers.Backend, questions []question) {
	open, err := lookUp(ctx, t, backend, questions)
	if err != nil && len(open) > 0 && len(questions) > 1 && ctx.Err() == nil {
		// One Node may be what made the backend panic. Halve the batch until it is alone.
		middle := (len(open) + 1) / 2
		ask(ctx, t, backend, open[:middle])
		if middle < len(open) {
			ask(ctx, t, backend, open[middle:])
		}
		return
	}
	for _, q := range open {
		q.reply(vet(t, q.query, providers.Result{Err: err}))
	}
}

// lookUp makes one call, and returns the questions left open and the backend's panic.
func lookUp(ctx context.Context, t providers.Type, backend providers.Backend, questions []question) ([]question, error) {
	queries := make([]providers.Query, len(questions))
	for i, q := range questions {
		queries[i] = q.query
	}
	var mu sync.Mutex
	closed := make([]bool, len(questions))
	take := func(i int) bool {
		mu.Lock()
		defer mu.Unlock()
		if i < 0 || i >= len(closed) || closed[i] {
			return false
		}
		closed[i] = true
		return true
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	err := panics.Recover(func() error {
		backend.Lookup(ctx, queries, func(i int, result providers.Result) {
			if take(i) {
				questions[i].reply(vet(t, questions[i].query, result))
			}
		})
		return nil
	})

	var open []question
	for i, q := range questions {
		if take(i) {
			open = append(open, q)
		}
	}
	return open, err
}

// vet turns an answer that breaks the contract into one that does no harm.
func vet(t providers.Type, query providers.Query, result providers.Result) providers.Result {
	if result.Err != nil {
		return providers.Result{Err: result.Err}
	}
	switch result.State {
	case providers.Running, providers.Stopped:
		if err := vetMachine(t, query, result.Machine); err != nil {
			return providers.Result{Err: err}
		}
	case providers.Terminated, providers.Vanished, providers.NotFound:
		if query.ID == "" || result.State == providers.Vanished && query.Handle == "" {
			result.State = providers.NotFound
		}
	default:
		return providers.Result{Err: errNoAnswer}
	}
	return result
}

func vetMachine(t providers.Type, query providers.Query, machine providers.Machine) error {
	if machine.Scope == "" {
		return errors.New("the backend named no scope for the machine")
	}
	if query.ID == "" {
		if _, err := t.ParseID(machine.ProviderID); err != nil {
			return fmt.Errorf("the backend offered providerID %q: %w", machine.ProviderID, err)
		}
	}
	return nil
}
