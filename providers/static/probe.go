package static

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/static/internal/config"
	"github.com/multiccm/multiccm/providers/static/internal/redfish"
)

// listEndpoint stands for the file, and bmcEndpoint for all BMCs together. The
// latter is auxiliary: no BMC decides whether the shard runs.
const (
	listEndpoint = "list"
	bmcEndpoint  = "bmc"
)

const (
	// A BMC is checked this long after it has worked, or after it has failed.
	checkPeriod       = 5 * time.Minute
	failedCheckPeriod = 30 * time.Second

	// One probe begins checks for at most 2 seconds, and the others wait for the next.
	checksPerProbe = 2 * readsPerSecond
	checkTimeout   = 7 * time.Second
)

func (b *backend) Endpoints() []string {
	if len(b.bmcs) == 0 {
		return []string{listEndpoint}
	}
	return []string{listEndpoint, bmcEndpoint}
}

func (b *backend) Probe(ctx context.Context, report func(providers.Endpoint)) {
	report(providers.Endpoint{Name: listEndpoint, Scope: b.scope, Err: b.opts.AdmitScope(listEndpoint, b.scope)})
	if len(b.bmcs) > 0 {
		b.checks.runDue(ctx)
		report(providers.Endpoint{Name: bmcEndpoint, Auxiliary: true, Err: b.checks.err()})
	}
}

// bmcChecks reads every BMC now and then. Lookups read only those of Nodes that are
// not Ready, so a wrong password would otherwise show only once a machine has failed.
type bmcChecks struct {
	clock clock.PassiveClock

	mu  sync.Mutex
	all []*bmcCheck
}

type bmcCheck struct {
	place  string
	client *redfish.Client

	// due is zero until the first check, whose outcome is err.
	due time.Time
	err error
}

func newBMCChecks(clock clock.PassiveClock, entries []*config.Entry, clients map[*config.BMC]*redfish.Client) *bmcChecks {
	c := &bmcChecks{clock: clock}
	for _, entry := range entries {
		if entry.BMC != nil {
			c.all = append(c.all, &bmcCheck{place: entry.Place, client: clients[entry.BMC]})
		}
	}
	return c
}

// runDue makes the checks that are due, those that have waited longest first.
func (c *bmcChecks) runDue(ctx context.Context) {
	now := c.clock.Now()
	c.mu.Lock()
	due := slices.DeleteFunc(slices.Clone(c.all), func(check *bmcCheck) bool { return check.due.After(now) })
	slices.SortStableFunc(due, func(a, b *bmcCheck) int { return a.due.Compare(b.due) })
	c.mu.Unlock()

	var running sync.WaitGroup
	defer running.Wait()
	pace := rate.NewLimiter(readsPerSecond, 1)
	for _, check := range due[:min(len(due), checksPerProbe)] {
		if pace.Wait(ctx) != nil {
			return
		}
		running.Go(func() { c.run(ctx, check) })
	}
}

func (c *bmcChecks) run(ctx context.Context, check *bmcCheck) {
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := check.client.Read(limited)
	if ctx.Err() != nil {
		return // That says nothing about the BMC.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	check.err = err
	check.due = c.clock.Now().Add(checkPeriod)
	if err != nil {
		check.due = c.clock.Now().Add(failedCheckPeriod)
	}
}

// err sums up the last checks. It wraps providers.ErrRejected only if no BMC has done
// anything else, because a reload is refused for a rejected login.
func (c *bmcChecks) err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	checked := slices.DeleteFunc(slices.Clone(c.all), func(check *bmcCheck) bool { return check.due.IsZero() })
	failed := slices.DeleteFunc(slices.Clone(checked), func(check *bmcCheck) bool { return check.err == nil })
	if len(failed) == 0 {
		return nil
	}
	err := fmt.Errorf("%d of %d BMCs cannot be read. The first is that of %s: %w", len(failed), len(c.all), failed[0].place, failed[0].err)
	if slices.ContainsFunc(checked, func(check *bmcCheck) bool { return !errors.Is(check.err, providers.ErrRejected) }) {
		return errors.New(err.Error())
	}
	return err
}
