package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// delayWrite lets one write of the shards take effect after the step's time, when
// its caller has long had an error, or has been killed.
func (w *world) delayWrite(ctx context.Context, e *endpoint, shards []string, s step) error {
	fault := faultproxy.CutThenLate()
	if s.kind == landsAfterDeath {
		fault = faultproxy.Late()
	}
	var seen atomic.Int64
	held := e.holdWrite(fault, func(call *cloudCall) bool {
		if s.kind == routeLandsLate {
			return call.class == routeWrite && !strings.HasPrefix(call.operation, "Modify")
		}
		// Letting a few pass spreads the fault over the steps of a sync.
		return seen.Add(1) > int64(s.pick%4)
	})
	defer held.rules.remove()
	if s.kind == routeLandsLate {
		if err := w.reuseWithin(ctx, shards, s.pick); err != nil {
			return err
		}
	}

	sender, err := held.await(ctx)
	if err == nil && s.kind == landsAfterDeath {
		err = w.replicas[sender].restart(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.name, err)
	}
	time.Sleep(s.hold)
	return held.land(ctx)
}

// heldWrite is a trap for one write, of whichever replica.
type heldWrite struct {
	rules rules
	// sender gets the name of the replica.
	sender chan string
	landed chan struct{}
}

// holdWrite applies a fault that delivers late to one write that matches.
func (e *endpoint) holdWrite(fault faultproxy.Fault, matches func(*cloudCall) bool) *heldWrite {
	held := &heldWrite{sender: make(chan string, 1), landed: make(chan struct{})}
	var caught atomic.Bool
	for replica, proxy := range e.proxies {
		held.rules = append(held.rules, proxy.Add(faultproxy.Rule{
			Match: func(call faultproxy.Call) bool {
				described := e.recorder.reader.describe(call)
				return described != nil && !described.listsRoutes && matches(described) && caught.CompareAndSwap(false, true)
			},
			Fault: func(exchange faultproxy.Exchange) (*http.Response, error) {
				held.sender <- replica
				forward := exchange.Forward
				exchange.Forward = func(request *http.Request) (*http.Response, error) {
					defer close(held.landed)
					return forward(request)
				}
				return fault(exchange)
			},
		}))
	}
	return held
}

// await returns the replica whose write is held.
func (h *heldWrite) await(ctx context.Context) (string, error) {
	select {
	case replica := <-h.sender:
		return replica, nil
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(cluster.Timeout):
		return "", errors.New("no replica writes")
	}
}

// land lets the write go on, and waits until it has passed any other fault.
func (h *heldWrite) land(ctx context.Context) error {
	h.rules.remove()
	select {
	case <-h.landed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
