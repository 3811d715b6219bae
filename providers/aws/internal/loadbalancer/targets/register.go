package targets

import (
	"context"
	"fmt"
	"slices"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// Register adds targets in batches. AWS fails a whole call for one invalid instance,
// such as one that has just stopped, so a failed batch is split until the valid ones
// are registered.
func (p *Pool) Register(ctx context.Context, kind model.Kind, where string, ids []string, register func(ids []string) error) error {
	var refused []string
	var reason error
	var try func(ids []string) error
	try = func(ids []string) error {
		err := register(ids)
		code := cloud.Code(err)
		if code != "InvalidTarget" && code != "InvalidInstance" {
			return err
		}
		if len(ids) == 1 {
			refused, reason = append(refused, ids[0]), cloud.Explain(err)
			return nil
		}
		if err := try(ids[:len(ids)/2]); err != nil {
			return err
		}
		return try(ids[len(ids)/2:])
	}
	for batch := range slices.Chunk(ids, BatchSize) {
		if err := p.run.ChangeTargets("register "+reconcile.Summarize(batch)+" with "+where, func() error { return try(batch) }); err != nil {
			return err
		}
	}
	refused = p.withoutStopped(ctx, kind, refused)
	if len(refused) > 0 {
		p.run.RecordError(fmt.Errorf("%s refuses %s: %w", where, reconcile.Summarize(refused), reason))
	}
	return nil
}

// withoutStopped reads refused instances again, and drops those whose new state
// explains the refusal. Waiting will not mend the others.
func (p *Pool) withoutStopped(ctx context.Context, kind model.Kind, refused []string) []string {
	if len(refused) == 0 {
		return nil
	}
	p.cache.expire(refused)
	instances, err := p.cache.Lookup(ctx, p.run, refused, p.zones)
	p.run.RecordError(err)
	return slices.DeleteFunc(refused, func(id string) bool { return !accepts(kind, instances[id].State) })
}
