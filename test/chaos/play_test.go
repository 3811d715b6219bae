package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// lane carries out steps one after another. Lanes run side by side, so that
// faults overlap. A slow machine stretches a lane, and skips none of its faults.
type lane struct {
	deck *deck
	do   func(context.Context, step) error
}

func (w *world) workLanes() []lane {
	return []lane{{&nodeDeck, w.apply}, {&podCIDRDeck, w.applyToPodCIDR}, {&serviceDeck, w.services.apply}}
}

func (w *world) faultLanes() []lane {
	var lanes []lane
	for _, name := range slices.Sorted(maps.Keys(w.replicas)) {
		r := w.replicas[name]
		lanes = append(lanes,
			lane{&replicaDeck, func(ctx context.Context, s step) error { return r.suffer(ctx, s, w.burst) }},
			lane{&watchDeck, r.holdWatches})
	}
	for _, e := range w.endpoints {
		lanes = append(lanes, lane{&endpointDeck, e.suffer})
	}
	lateWrites := func(e *endpoint, shards ...string) lane {
		return lane{&lateWriteDeck, func(ctx context.Context, s step) error { return w.delayWrite(ctx, e, shards, s) }}
	}
	return append(lanes, lateWrites(w.aws.endpoint, westShards...), lateWrites(w.onPremises.nsxEndpoint, vsphere))
}

// play returns when about count faults have been made and undone. The work goes
// on for that long, and until it has had every kind of step.
func (w *world) play(s *scheduler, count int) error {
	all, ctx := errgroup.WithContext(w.t.Context())
	faultsOver := make(chan struct{})
	for _, l := range w.workLanes() {
		dealer := s.dealerOf(l.deck)
		all.Go(func() error { return w.work(ctx, l, dealer, faultsOver) })
	}

	lanes := w.faultLanes()
	var decks []*deck
	for _, l := range lanes {
		decks = append(decks, l.deck)
	}
	faults, faultsCtx := errgroup.WithContext(ctx)
	for i, steps := range s.dealFaults(count, decks) {
		faults.Go(func() error { return w.follow(faultsCtx, lanes[i], steps...) })
	}
	all.Go(func() error {
		defer close(faultsOver)
		return faults.Wait()
	})
	return all.Wait()
}

func (w *world) work(ctx context.Context, l lane, d *dealer, faultsOver <-chan struct{}) error {
	for {
		select {
		case <-faultsOver:
			if d.dealt >= len(d.kinds) {
				return nil
			}
		default:
		}
		if err := w.follow(ctx, l, d.next()); err != nil {
			return err
		}
	}
}

func (w *world) follow(ctx context.Context, l lane, steps ...step) error {
	for _, s := range steps {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.calm):
		}
		if err := l.do(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.kind, err)
		}
		w.doneMu.Lock()
		w.done[s.kind]++
		w.doneMu.Unlock()
	}
	return nil
}

// faultsDone returns the number of faults so far. No lane may be running.
func (w *world) faultsDone() int {
	count := 0
	for k, n := range w.done {
		if slices.ContainsFunc(w.faultLanes(), func(l lane) bool { return slices.Contains(l.deck.kinds, k) }) {
			count += n
		}
	}
	return count
}
