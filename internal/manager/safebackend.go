package manager

import (
	"context"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers"
)

// safeBackend is a backend whose methods do not panic. It has all the optional
// interfaces. Where the backend lacks one, the method says so or does nothing.
type safeBackend struct {
	backend   providers.Backend
	endpoints []string
}

// Lookup answers every query with the panic, if there is one. Callers take only
// the first answer to a query, so the earlier answers stand.
func (b safeBackend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	if err := recoverCall(func() { b.backend.Lookup(ctx, queries, answer) }); err != nil {
		for i := range queries {
			answer(i, providers.Result{Err: err})
		}
	}
}

// Probe reports a panic as Lookup does.
func (b safeBackend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	if err := recoverCall(func() { b.backend.Probe(ctx, report) }); err != nil {
		for _, name := range b.endpoints {
			report(providers.Endpoint{Name: name, Err: err})
		}
	}
}

func (b safeBackend) Endpoints() []string { return b.endpoints }

func (b safeBackend) Close(ctx context.Context) error {
	return panics.Recover(func() error { return b.backend.Close(ctx) })
}

func (b safeBackend) WatchMachines(ctx context.Context, changed func(id string)) {
	feed, ok := b.backend.(providers.ChangeFeed)
	if !ok {
		<-ctx.Done()
		return
	}
	_ = recoverCall(func() { feed.WatchMachines(ctx, changed) }) // The caller starts it again.
}

func (b safeBackend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	checker, ok := b.backend.(providers.ScopeChecker)
	if !ok {
		return false, nil
	}
	return recoverValue(func() (bool, error) { return checker.ShowsAnyMachine(ctx, scope) })
}

func (b safeBackend) Match(node *v1.Node) providers.Match {
	list, ok := b.backend.(providers.MachineList)
	if !ok {
		return providers.NoMatch
	}
	return recoverOr(providers.NoMatch, func() providers.Match { return list.Match(node) })
}

func (b safeBackend) KeptSchemes() []string {
	list, ok := b.backend.(providers.MachineList)
	if !ok {
		return nil
	}
	return recoverOr(nil, list.KeptSchemes)
}

func (b safeBackend) BeginTerm(ctx context.Context) error {
	follower, ok := b.backend.(providers.TermFollower)
	if !ok {
		return nil
	}
	return panics.Recover(func() error { return follower.BeginTerm(ctx) })
}

func (b safeBackend) Work(ctx context.Context) {
	if worker, ok := b.backend.(providers.TermWorker); ok {
		_ = recoverCall(func() { worker.Work(ctx) }) // Its lookups then fail, and say so.
	}
}

func (b safeBackend) Routes() (safe providers.Routes, offered bool) {
	if provider, ok := b.backend.(providers.RouteProvider); ok {
		_ = recoverCall(func() {
			if routes, ok := provider.Routes(); ok {
				safe = safeRoutes{routes}
				if updater, ok := routes.(providers.RouteUpdater); ok {
					safe = safeRouteUpdater{safeRoutes{routes}, updater}
				}
			}
		})
	}
	return safe, safe != nil
}

func (b safeBackend) LoadBalancers() (safe providers.LoadBalancers, offered bool) {
	if provider, ok := b.backend.(providers.LoadBalancerProvider); ok {
		_ = recoverCall(func() {
			if loadBalancers, ok := provider.LoadBalancers(); ok {
				safe = safeLoadBalancers{loadBalancers}
			}
		})
	}
	return safe, safe != nil
}

func (b safeBackend) Tagger() (safe providers.Tagger, offered bool) {
	if provider, ok := b.backend.(providers.TagProvider); ok {
		_ = recoverCall(func() {
			if tagger, ok := provider.Tagger(); ok {
				key, value := tagger.Receipt()
				safe = safeTagger{tagger: tagger, receiptKey: key, receiptValue: value}
			}
		})
	}
	return safe, safe != nil
}

type safeRoutes struct{ routes providers.Routes }

func (r safeRoutes) Tables(ctx context.Context) ([]providers.RouteTable, error) {
	return recoverValue(func() ([]providers.RouteTable, error) { return r.routes.Tables(ctx) })
}

func (r safeRoutes) Create(ctx context.Context, table string, destination netip.Prefix, target providers.Target, apply providers.Apply) error {
	return panics.Recover(func() error { return r.routes.Create(ctx, table, destination, target, apply) })
}

func (r safeRoutes) Delete(ctx context.Context, table string, route providers.Route, apply providers.Apply) error {
	return panics.Recover(func() error { return r.routes.Delete(ctx, table, route, apply) })
}

// LeadsNowhere is false for a backend that cannot tell.
func (r safeRoutes) LeadsNowhere(ctx context.Context, table string, route providers.Route) (bool, error) {
	checker, canCheck := r.routes.(providers.NextHopChecker)
	if !canCheck {
		return false, nil
	}
	return recoverValue(func() (bool, error) { return checker.LeadsNowhere(ctx, table, route) })
}

type safeRouteUpdater struct {
	safeRoutes
	updater providers.RouteUpdater
}

func (r safeRouteUpdater) Update(ctx context.Context, table string, route providers.Route, target providers.Target, apply providers.Apply) error {
	return panics.Recover(func() error { return r.updater.Update(ctx, table, route, target, apply) })
}

type safeLoadBalancers struct{ loadBalancers providers.LoadBalancers }

func (l safeLoadBalancers) Validate(service *v1.Service) error {
	return panics.Recover(func() error { return l.loadBalancers.Validate(service) })
}

func (l safeLoadBalancers) Exists(ctx context.Context, service *v1.Service) (bool, error) {
	return recoverValue(func() (bool, error) { return l.loadBalancers.Exists(ctx, service) })
}

func (l safeLoadBalancers) Ensure(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	return recoverValue(func() (*v1.LoadBalancerStatus, error) { return l.loadBalancers.Ensure(ctx, service, targets, apply) })
}

func (l safeLoadBalancers) UpdateTargets(ctx context.Context, service *v1.Service, targets providers.Targets, apply providers.Apply) error {
	return panics.Recover(func() error { return l.loadBalancers.UpdateTargets(ctx, service, targets, apply) })
}

func (l safeLoadBalancers) Delete(ctx context.Context, service *v1.Service, apply providers.Apply) error {
	return panics.Recover(func() error { return l.loadBalancers.Delete(ctx, service, apply) })
}

func (l safeLoadBalancers) List(ctx context.Context) ([]providers.LoadBalancer, error) {
	inventory, ok := l.loadBalancers.(providers.Inventory)
	if !ok {
		return nil, nil
	}
	return recoverValue(func() ([]providers.LoadBalancer, error) { return inventory.List(ctx) })
}

func (l safeLoadBalancers) NodeLabels(service *v1.Service) []string {
	user, ok := l.loadBalancers.(providers.NodeLabelUser)
	if !ok {
		return nil
	}
	return recoverOr(nil, func() []string { return user.NodeLabels(service) })
}

type safeTagger struct {
	tagger                   providers.Tagger
	receiptKey, receiptValue string
}

func (t safeTagger) Receipt() (key, value string) { return t.receiptKey, t.receiptValue }

func (t safeTagger) Taggable(id string) bool {
	return recoverOr(false, func() bool { return t.tagger.Taggable(id) })
}

func (t safeTagger) Tag(ctx context.Context, ids []string, apply providers.Apply) []error {
	return recoverEach(len(ids), func() []error { return t.tagger.Tag(ctx, ids, apply) })
}

func (t safeTagger) Untag(ctx context.Context, ids []string, apply providers.Apply) []error {
	return recoverEach(len(ids), func() []error { return t.tagger.Untag(ctx, ids, apply) })
}

// recoverEach returns the result of f or, if it panics, that error n times.
func recoverEach(n int, f func() []error) (outcomes []error) {
	if err := recoverCall(func() { outcomes = f() }); err != nil {
		return slices.Repeat([]error{err}, n)
	}
	return outcomes
}
