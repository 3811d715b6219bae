package stockccm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
)

// endpoint is the name of the backend's only endpoint, which stands for the child.
const endpoint = "stock-ccm"

// startPatience is how long a lookup waits for Work, which begins beside the controllers.
const startPatience = 2 * time.Second

// backend is that of a shard without a built-in type.
type backend struct {
	*program

	// scope comes from the shard's name, because a child does not say which account it reaches.
	scope string

	// asker is nil outside a term.
	asker     atomic.Pointer[asker]
	termBegan notify.Broadcaster
}

var _ providers.TermWorker = (*backend)(nil)

func newBackend(p *program) *backend { return &backend{program: p, scope: "stock/" + p.opts.Shard} }

func (b *backend) Work(ctx context.Context) {
	a := newAsker(b.program, b.scope)
	b.asker.Store(a)
	defer b.asker.Store(nil)
	b.termBegan.Notify()
	a.run(ctx)
}

func (b *backend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	waiting, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	b.termBegan.Await(waiting, func() bool { return b.asker.Load() != nil })
	a := b.asker.Load()

	var asking sync.WaitGroup
	defer asking.Wait()
	for i, query := range queries {
		if a == nil {
			answer(i, providers.Result{Err: providers.ErrNoTerm})
			continue
		}
		asking.Go(func() { answer(i, a.ask(ctx, query)) })
	}
}

func (b *backend) Endpoints() []string { return []string{endpoint} }

// Probe can tell only whether the child keeps exiting. On a standby there is none.
func (b *backend) Probe(_ context.Context, report func(providers.Endpoint)) {
	err := b.opts.AdmitScope(endpoint, b.scope)
	if a := b.asker.Load(); a != nil && err == nil && !errors.Is(a.trouble(), errStarting) {
		err = a.trouble()
	}
	report(providers.Endpoint{Name: endpoint, Scope: b.scope, Err: err})
}

func (b *backend) Close(context.Context) error { return nil }
