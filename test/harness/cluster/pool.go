package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
)

// Pool lends clusters to tests, one test at a time each. It starts a cluster
// only when none is idle, so go test's -parallel bounds their number. The zero
// value is ready for use; call Close from TestMain.
type Pool struct {
	// Options applies to every cluster of the pool.
	Options Options

	mu   sync.Mutex
	idle []*Cluster
}

// Get returns an empty cluster that is the test's until its cleanups have run.
// Call it after t.Parallel, and before starting anything that uses the cluster.
func (p *Pool) Get(t testing.TB) *Cluster {
	t.Helper()
	c := p.take()
	if c == nil {
		var err error
		if c, err = Start(t.Context(), p.Options); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), startTimeout)
		defer cancel()
		if err := c.Reset(ctx); err != nil {
			t.Error(errors.Join(err, c.Close()))
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, c)
	})
	return c
}

func (p *Pool) take() *Cluster {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[0]
	p.idle = p.idle[1:]
	return c
}

// Close stops the clusters that have been given back.
func (p *Pool) Close() error {
	var errs []error
	for c := p.take(); c != nil; c = p.take() {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}

// Run runs a package's tests, closes the pool, and returns the exit code.
func (p *Pool) Run(m *testing.M) int {
	code := m.Run()
	if err := p.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}
