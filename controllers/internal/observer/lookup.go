package observer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// lookupTimeout keeps a backend that hangs from holding its Nodes for ever.
const lookupTimeout = 45 * time.Second

var errNoAnswer = errors.New("the backend gave no answer")

// request is a Query and where its Result goes.
type request struct {
	query providers.Query
	reply func(providers.Result)
}

// lookUp replies to every request exactly once, whatever the backend does.
//
// One odd Node can make a backend panic, which fails its whole batch. Those
// requests are sent again in halves, until that Node fails alone.
func lookUp(ctx context.Context, t providers.Type, backend providers.Backend, requests []request) {
	panicked := callBackend(ctx, t, backend, requests)
	for half := range slices.Chunk(panicked, max(1, (len(panicked)+1)/2)) {
		lookUp(ctx, t, backend, half)
	}
}

// callBackend makes one call. It replies to the requests, except for those that
// it returns: they failed with a panic that another request may have caused.
func callBackend(ctx context.Context, t providers.Type, backend providers.Backend, requests []request) (panicked []request) {
	queries := make([]providers.Query, len(requests))
	for i, r := range requests {
		queries[i] = r.query
	}

	var mu sync.Mutex
	answered := make([]bool, len(requests))
	answer := func(i int, result providers.Result) {
		mu.Lock()
		if i < 0 || i >= len(answered) || answered[i] {
			mu.Unlock()
			return
		}
		answered[i] = true
		retry := errors.Is(result.Err, panics.ErrPanic) && len(requests) > 1
		if retry {
			panicked = append(panicked, requests[i])
		}
		mu.Unlock()
		if !retry {
			requests[i].reply(validateResult(t, requests[i].query, result))
		}
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	backend.Lookup(ctx, queries, answer)
	for i := range requests {
		answer(i, providers.Result{Err: errNoAnswer})
	}
	return panicked
}

// validateResult replaces a result that breaks the Backend contract by one that
// can do no harm.
func validateResult(t providers.Type, query providers.Query, result providers.Result) providers.Result {
	if result.Err != nil {
		return providers.Result{Err: result.Err}
	}
	switch result.State {
	case providers.Running, providers.Stopped:
		if err := validateMachine(t, query, result.Machine); err != nil {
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

func validateMachine(t providers.Type, query providers.Query, machine providers.Machine) error {
	if machine.Scope == "" {
		return errors.New("the backend named no scope for the machine")
	}
	awaitsProviderID := t.Static && machine.ProviderID == "" && machine.Incomplete != nil
	if query.ID == "" && !awaitsProviderID {
		if _, err := t.ParseID(machine.ProviderID); err != nil {
			return fmt.Errorf("the backend offered providerID %q: %w", machine.ProviderID, err)
		}
	}
	return nil
}
