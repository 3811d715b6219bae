package route

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// concurrentChanges stays below what clouds allow in a burst.
const concurrentChanges = 8

// pass carries out one plan. A route that fails holds up no other.
type pass struct {
	routes  providers.Routes
	applier dryrun.Applier

	mu       sync.Mutex
	changed  bool
	failed   int
	failure  error
	full     map[string]error // by table
	unrouted map[string]error // by Node
}

func newPass(routes providers.Routes, applier dryrun.Applier) *pass {
	return &pass{routes: routes, applier: applier, full: map[string]error{}, unrouted: map[string]error{}}
}

// run deletes first, which makes room in a table that is full.
func (p *pass) run(ctx context.Context, plan plan) error {
	var group errgroup.Group
	group.SetLimit(concurrentChanges)
	start := func(node string, change func() error) {
		group.Go(func() error {
			if ctx.Err() == nil {
				p.record(node, panics.Recover(change))
			}
			return nil
		})
	}

	for _, r := range plan.removals {
		start("", func() error { return p.delete(ctx, r.table, r.route) })
	}
	_ = group.Wait()
	for _, n := range plan.needs {
		if n.state == obstructed {
			p.unrouted[n.target.Node.Name] = fmt.Errorf("%s already has a route to %s, which is not this shard's to replace", n.table, n.destination)
		}
	}
	for _, n := range plan.needs {
		if n.state == toCreate {
			start(n.target.Node.Name, func() error { return p.create(ctx, n) })
		}
	}
	_ = group.Wait()

	if p.failed > 0 {
		return fmt.Errorf("%d changes failed, the last with: %w", p.failed, p.failure)
	}
	return ctx.Err()
}

func (p *pass) record(node string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.changed = true
		return
	}
	p.failed, p.failure = p.failed+1, err
	if node != "" {
		p.unrouted[node] = err
	}
}

func (p *pass) delete(ctx context.Context, table string, route providers.Route) error {
	if err := p.routes.Delete(ctx, table, route, p.applier.For(ctx, "route/"+route.Destination.String())); err != nil {
		return fmt.Errorf("deleting the route to %s: %w", route.Destination, err)
	}
	return nil
}

func (p *pass) create(ctx context.Context, n need) error {
	p.mu.Lock()
	err := p.full[n.table]
	p.mu.Unlock()
	if n.existing != nil {
		if err = p.delete(ctx, n.table, *n.existing); err != nil {
			return err
		}
	}
	if err == nil {
		err = p.routes.Create(ctx, n.table, n.destination, n.target, p.applier.For(ctx, "route/"+n.destination.String()))
	}
	if errors.Is(err, providers.ErrTableFull) {
		p.mu.Lock()
		p.full[n.table] = err
		p.mu.Unlock()
	}
	if err != nil {
		return fmt.Errorf("creating the route to %s: %w", n.destination, err)
	}
	return nil
}
