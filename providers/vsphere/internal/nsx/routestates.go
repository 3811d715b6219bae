package nsx

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/panics"
)

const (
	// A realised route can fail later with no new revision. Each listing therefore asks
	// again about a few of those that were last seen realised longer than recheckAfter ago.
	recheckAfter, rechecksPerList = 5 * time.Minute, 20

	concurrentChecks = 8
)

// routeStates tells which routes are in effect. That costs a call for each route, so
// it remembers those that were seen realised.
type routeStates struct {
	client *client
	clock  clock.PassiveClock

	mu         sync.Mutex
	realizedAt map[routeVersion]time.Time
}

// routeVersion has the time of creation, because a route that is made anew starts
// its revisions over.
type routeVersion struct {
	path              string
	created, revision int64
}

func versionOf(route meta) routeVersion {
	return routeVersion{route.Path, route.Created, route.Revision}
}

// check asks NSX about one route.
func (s *routeStates) check(ctx context.Context, route routeVersion) (realization, error) {
	state, err := s.client.realization(ctx, route.path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if state.done {
		s.realizedAt[route] = s.clock.Now()
	} else if state.failure != nil {
		delete(s.realizedAt, route)
	}
	return state, err
}

// carryOver passes on to a new revision what is known of the one before it. It
// reports whether that was realised.
func (s *routeStates) carryOver(from, to routeVersion) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, realized := s.realizedAt[from]
	if realized {
		s.realizedAt[to] = at
	}
	return realized
}

// of returns the states of all the routes that matter, and forgets any other route.
// A route about which NSX does not answer in time keeps the state that it had.
func (s *routeStates) of(ctx context.Context, routes []routeVersion) (map[routeVersion]realization, error) {
	states, due := s.recall(routes)
	answers := make([]realization, len(due))
	var checks errgroup.Group
	checks.SetLimit(concurrentChecks)
	for i, route := range due {
		checks.Go(func() error {
			return panics.Recover(func() (err error) {
				ctx, cancel := context.WithTimeout(ctx, s.client.patience)
				defer cancel()
				answers[i], err = s.check(ctx, route)
				if err != nil {
					klog.FromContext(ctx).V(2).Info("Could not tell whether a route is realised", "path", route.path, "cause", err)
				}
				return nil
			})
		})
	}
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	for i, answer := range answers {
		if answer.done || answer.failure != nil {
			states[due[i]] = answer
		}
	}
	return states, ctx.Err()
}

// recall returns what is remembered of the routes, and those to ask NSX about.
func (s *routeStates) recall(routes []routeVersion) (states map[routeVersion]realization, due []routeVersion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	states = map[routeVersion]realization{}
	var old []routeVersion
	for _, route := range routes {
		at, realized := s.realizedAt[route]
		states[route] = realization{done: realized}
		if !realized {
			due = append(due, route)
		} else if s.clock.Since(at) >= recheckAfter {
			old = append(old, route)
		}
	}
	// A recent one may be of a route that was written while the others were listed.
	maps.DeleteFunc(s.realizedAt, func(route routeVersion, at time.Time) bool {
		_, listed := states[route]
		return !listed && s.clock.Since(at) >= recheckAfter
	})
	slices.SortFunc(old, func(a, b routeVersion) int { return s.realizedAt[a].Compare(s.realizedAt[b]) })
	return states, append(due, old[:min(len(old), rechecksPerList)]...)
}
