package providertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/multiccm/multiccm/providers"
)

// Instance is a machine of a Cloud.
type Instance struct {
	// ID is the machine's key. Its providerID is "CLOUD://ID".
	ID string

	// A Node without a providerID is matched by SystemUUID, or else by a name
	// equal to HostName where the UUIDs do not contradict it.
	HostName, SystemUUID string

	// Machine is what a lookup returns. Scope is filled in, and so are ProviderID and
	// Handle if they are empty. The fields for a new Node are returned only with
	// Query.Initialize.
	Machine providers.Machine
}

// LookupFunc is the signature of providers.Backend.Lookup.
type LookupFunc func(ctx context.Context, queries []providers.Query, answer func(int, providers.Result))

// Cloud is a fake cloud in memory, with one endpoint of the same name. All the
// backends of its Type share its machines, and implement providers.ChangeFeed and
// providers.ScopeChecker. It is safe for concurrent use.
type Cloud struct {
	name string

	mu                  sync.Mutex
	scope               string
	machines            map[string]machine
	probeErr, lookupErr error
	intercept           func(context.Context, []providers.Query, func(int, providers.Result), LookupFunc)
	batches             [][]providers.Query
	open                int

	// changes lists the IDs of changed machines. Each addition closes changed.
	changes []string
	changed chan struct{}
}

type machine struct {
	Instance
	state providers.State
}

// NewCloud returns a cloud without machines, whose scope is "NAME-scope".
func NewCloud(name string) *Cloud {
	return &Cloud{name: name, scope: name + "-scope", machines: map[string]machine{}, changed: make(chan struct{})}
}

// Type returns the cloud's Type, whose name and scheme are the cloud's name. Its
// New reads the configuration file, if any, and fails if that says "invalid".
func (c *Cloud) Type() providers.Type {
	return providers.Type{Name: c.name, Schemes: []string{c.name}, ParseID: c.parseID, New: c.newBackend}
}

// ProviderID returns the providerID of the machine with an ID.
func (c *Cloud) ProviderID(id string) string { return c.name + "://" + id }

func (c *Cloud) parseID(providerID string) (string, error) {
	scheme, id := providers.SplitID(providerID)
	switch {
	case scheme != c.name:
		return "", providers.ErrForeignID
	case id == "" || strings.ContainsAny(id, "/ "):
		return "", fmt.Errorf("providerID %q is not of the form %s", providerID, c.ProviderID("ID"))
	}
	return id, nil
}

// Put creates or replaces a machine, which is then running.
func (c *Cloud) Put(instance Instance) {
	instance.Machine = cloneMachine(instance.Machine)
	instance.Machine.ProviderID = cmp.Or(instance.Machine.ProviderID, c.ProviderID(instance.ID))
	instance.Machine.Handle = cmp.Or(instance.Machine.Handle, "handle-"+instance.ID)
	c.locked(func() { c.store(machine{instance, providers.Running}) })
}

// SetState sets the state that lookups return for a machine. Vanished is returned
// only to a query with the machine's handle and scope, and NotFound to others.
// SetState panics if the machine was never Put.
func (c *Cloud) SetState(id string, state providers.State) {
	c.locked(func() {
		m, exists := c.machines[id]
		if !exists {
			panic("providertest: no machine " + id)
		}
		m.state = state
		c.store(m)
	})
}

func (c *Cloud) store(m machine) {
	c.machines[m.ID] = m
	c.changes = append(c.changes, m.ID)
	close(c.changed)
	c.changed = make(chan struct{})
}

// SetScope changes the scope that the endpoint reports, as if the credentials were
// for another account.
func (c *Cloud) SetScope(scope string) { c.locked(func() { c.scope = scope }) }

// FailProbe makes probes report err, which may wrap providers.ErrRejected. Nil makes
// them succeed again.
func (c *Cloud) FailProbe(err error) { c.locked(func() { c.probeErr = err }) }

// FailLookup makes lookups answer Unknown with err, and ShowsAnyMachine return it.
// Nil makes them succeed again.
func (c *Cloud) FailLookup(err error) { c.locked(func() { c.lookupErr = err }) }

// Intercept runs hook in place of every lookup, so that a test can block, panic
// or stay silent. The hook may call next, the real lookup. Nil removes the hook.
func (c *Cloud) Intercept(hook func(ctx context.Context, queries []providers.Query, answer func(int, providers.Result), next LookupFunc)) {
	c.locked(func() { c.intercept = hook })
}

// Batches returns the queries of every lookup so far, intercepted ones included.
func (c *Cloud) Batches() (batches [][]providers.Query) {
	c.locked(func() { batches = slices.Clone(c.batches) })
	return batches
}

// OpenBackends counts the backends that have been built and not closed.
func (c *Cloud) OpenBackends() (count int) {
	c.locked(func() { count = c.open })
	return count
}

func (c *Cloud) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}
