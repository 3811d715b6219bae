package routes

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// pass is one route sync, from one listing of the tables to the next. It prepares
// each instance once, however many tables and IP families it has routes in.
type pass struct {
	// vpc is the VPC of the tables.
	vpc string

	mu    sync.Mutex
	steps map[string]*step
}

type step struct {
	lock *semaphore.Weighted
	done bool
}

func newPass(vpc string) *pass { return &pass{vpc: vpc, steps: map[string]*step{}} }

// once calls prepare unless it has succeeded for the instance in this pass.
func (p *pass) once(ctx context.Context, instance string, prepare func() error) error {
	p.mu.Lock()
	if p.steps[instance] == nil {
		p.steps[instance] = &step{lock: semaphore.NewWeighted(1)}
	}
	s := p.steps[instance]
	p.mu.Unlock()

	if err := s.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	if s.done {
		return nil
	}
	err := prepare()
	s.done = err == nil
	return err
}
