package cloud

import (
	"context"
	"sync"
	"sync/atomic"
)

// Gate is a mutex that a caller can stop waiting for. The zero value is open.
type Gate struct {
	once sync.Once
	slot chan struct{}
}

// Enter waits for the gate, or for ctx to end. Call Leave after a nil error.
func (g *Gate) Enter(ctx context.Context) error {
	g.once.Do(func() { g.slot = make(chan struct{}, 1) })
	select {
	case g.slot <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Leave opens the gate.
func (g *Gate) Leave() { <-g.slot }

// lazy computes a value once. A failure is not kept: the next caller tries again.
type lazy[T any] struct {
	gate  Gate
	value atomic.Pointer[T]
}

func (l *lazy[T]) get(ctx context.Context, compute func() (T, error)) (T, error) {
	var zero T
	if v := l.value.Load(); v != nil {
		return *v, nil
	}
	if err := l.gate.Enter(ctx); err != nil {
		return zero, err
	}
	defer l.gate.Leave()
	if v := l.value.Load(); v != nil {
		return *v, nil
	}
	v, err := compute()
	if err != nil {
		return zero, err
	}
	l.value.Store(&v)
	return v, nil
}
