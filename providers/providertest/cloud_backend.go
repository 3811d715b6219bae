package providertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

type cloudBackend struct {
	cloud      *Cloud
	admitScope func(endpoint, scope string) error
	transport  http.RoundTripper
	closeOnce  sync.Once

	// firstChange is the first of the cloud's changes that concerns this backend.
	firstChange int
}

func (c *Cloud) newBackend(_ context.Context, opts providers.Options) (providers.Backend, error) {
	if opts.ConfigPath != "" {
		content, err := opts.Inputs.File(opts.ConfigPath)
		if err != nil {
			return nil, fmt.Errorf("read the configuration: %w", err)
		}
		if strings.TrimSpace(string(content)) == "invalid" {
			return nil, fmt.Errorf("%s: the configuration is invalid", opts.ConfigPath)
		}
	}
	inMemory := transport(func(request *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: request}, nil
	})
	classify := func(request *http.Request) providers.Call {
		return providers.Call{Operation: strings.TrimPrefix(request.URL.Path, "/")}
	}
	backend := &cloudBackend{cloud: c, admitScope: opts.AdmitScope, transport: opts.Guard(inMemory, classify)}
	c.locked(func() {
		c.open++
		backend.firstChange = len(c.changes)
	})
	return backend, nil
}

// call passes a dummy request through the Guard, as a real backend's HTTP client would.
func (b *cloudBackend) call(ctx context.Context, operation string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "memory:///"+operation, http.NoBody)
	if err != nil {
		return err
	}
	response, err := b.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return cmp.Or(ctx.Err(), response.Body.Close())
}

func (b *cloudBackend) Lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	c := b.cloud
	c.mu.Lock()
	c.batches = append(c.batches, slices.Clone(queries))
	hook := c.intercept
	c.mu.Unlock()
	if hook != nil {
		hook(ctx, queries, answer, b.lookup)
		return
	}
	b.lookup(ctx, queries, answer)
}

func (b *cloudBackend) lookup(ctx context.Context, queries []providers.Query, answer func(int, providers.Result)) {
	c := b.cloud
	err := b.call(ctx, "Lookup")
	var scope string
	results := make([]providers.Result, len(queries))
	c.locked(func() {
		scope, err = c.scope, cmp.Or(err, c.lookupErr)
		for i, query := range queries {
			results[i] = c.find(query)
		}
	})
	if err == nil {
		err = b.admitScope(c.name, scope)
	}
	for i, result := range results {
		if err != nil {
			result = providers.Result{Err: err}
		}
		answer(i, result)
	}
}

func (b *cloudBackend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	c := b.cloud
	endpoint := providers.Endpoint{Name: c.name, Err: b.call(ctx, "Probe")}
	var scope string
	c.locked(func() { scope, endpoint.Err = c.scope, cmp.Or(endpoint.Err, c.probeErr) })
	if endpoint.Err == nil {
		endpoint.Scope, endpoint.Err = scope, b.admitScope(c.name, scope)
	}
	report(endpoint)
}

// ShowsAnyMachine is false if every machine is NotFound or Vanished.
func (b *cloudBackend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	c := b.cloud
	if err := b.call(ctx, "ShowsAnyMachine"); err != nil {
		return false, err
	}
	if err := b.admitScope(c.name, scope); err != nil {
		return false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lookupErr != nil {
		return false, c.lookupErr
	}
	if scope != c.scope {
		return false, fmt.Errorf("the endpoint reaches %s, not %s", c.scope, scope)
	}
	for _, m := range c.machines {
		if m.state != providers.NotFound && m.state != providers.Vanished {
			return true, nil
		}
	}
	return false, nil
}

func (b *cloudBackend) Endpoints() []string { return []string{b.cloud.name} }

func (b *cloudBackend) Close(context.Context) error {
	b.closeOnce.Do(func() { b.cloud.locked(func() { b.cloud.open-- }) })
	return nil
}

// WatchMachines starts with the changes since the backend was built, so that a
// test need not know when the watch began.
func (b *cloudBackend) WatchMachines(ctx context.Context, changed func(id string)) {
	c := b.cloud
	for next := b.firstChange; ctx.Err() == nil; {
		c.mu.Lock()
		ids, more := c.changes[next:], c.changed
		c.mu.Unlock()
		for _, id := range ids {
			changed(id)
		}
		next += len(ids)
		select {
		case <-ctx.Done():
		case <-more:
		}
	}
}

// find answers one query. The caller holds the lock.
func (c *Cloud) find(query providers.Query) providers.Result {
	var matches []machine
	if query.ID == "" {
		matches = c.claimable(query.Node)
	} else if m, exists := c.machines[query.ID]; exists {
		matches = []machine{m}
	}
	switch len(matches) {
	case 0:
		return providers.Result{State: providers.NotFound, Searched: []string{c.scope}}
	case 1:
		return matches[0].result(query, c.scope)
	}
	return providers.Result{Err: providers.ErrAmbiguous}
}

func (c *Cloud) claimable(node *v1.Node) []machine {
	var byUUID, byName []machine
	uuid := node.Status.NodeInfo.SystemUUID
	for _, m := range c.machines {
		switch {
		case !alive(m.state) && m.state != providers.Unknown:
		case uuid != "" && strings.EqualFold(uuid, m.SystemUUID):
			byUUID = append(byUUID, m)
		case m.HostName == node.Name && (uuid == "" || m.SystemUUID == ""):
			byName = append(byName, m)
		}
	}
	if len(byUUID) > 0 {
		return byUUID
	}
	return byName
}

func (m machine) result(query providers.Query, scope string) providers.Result {
	switch {
	case alive(m.state):
		shown := cloneMachine(m.Machine)
		shown.Scope = scope
		if !query.Initialize {
			shown.InstanceType, shown.Zone, shown.Region, shown.Labels = "", "", "", nil
		}
		return providers.Result{State: m.state, Machine: shown}
	case m.state == providers.Terminated:
		return providers.Result{State: m.state, Machine: providers.Machine{Scope: scope}}
	case m.state == providers.Unknown:
		return providers.Result{Err: errors.New("the machine cannot be read")}
	case m.state == providers.Vanished && query.Handle == m.Machine.Handle && query.Scope == scope:
		return providers.Result{State: m.state, Searched: []string{scope}}
	}
	return providers.Result{State: providers.NotFound, Searched: []string{scope}}
}

func alive(state providers.State) bool {
	return state == providers.Running || state == providers.Stopped
}

func cloneMachine(m providers.Machine) providers.Machine {
	m.Addresses = slices.Clone(m.Addresses)
	m.Labels = maps.Clone(m.Labels)
	m.Annotations = maps.Clone(m.Annotations)
	return m
}
