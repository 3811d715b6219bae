package chaos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// endpoint is one cloud API, which fails for all replicas at once.
type endpoint struct {
	name      string
	throttled faultproxy.Fault
	// recorder is nil for an API that gets no writes.
	recorder *recorder
	// proxies are by replica. One that all replicas share has the key "".
	proxies map[string]*faultproxy.Proxy
}

func newEndpoint(name string, throttled faultproxy.Fault, shared ...*faultproxy.Proxy) *endpoint {
	e := &endpoint{name: name, throttled: throttled, proxies: map[string]*faultproxy.Proxy{}}
	for _, proxy := range shared {
		e.proxies[""] = proxy
	}
	return e
}

// connect returns a replica's own way in, so that the recorder can tell who calls.
func (e *endpoint) connect(options faultproxy.Options, replica, shard string) *faultproxy.Proxy {
	e.proxies[replica] = e.recorder.newProxy(options, replica, shard)
	return e.proxies[replica]
}

// rules is one rule in each of an endpoint's proxies.
type rules []*faultproxy.ActiveRule

func (e *endpoint) add(rule faultproxy.Rule) rules {
	var added rules
	for _, proxy := range e.proxies {
		added = append(added, proxy.Add(rule))
	}
	return added
}

func (rs rules) remove() {
	for _, rule := range rs {
		rule.Remove()
	}
}

func (rs rules) anyHit(context.Context) error {
	for _, rule := range rs {
		if rule.Hits() > 0 {
			return nil
		}
	}
	return errors.New("no replica calls it")
}

// suffer keeps up a fault for the step's time, and until it has met a call.
func (e *endpoint) suffer(ctx context.Context, s step) error {
	for _, proxy := range e.proxies {
		proxy.ResetCalls() // A long run would keep them all.
	}
	faults := map[kind]faultproxy.Fault{
		outage: faultproxy.CutBefore(), hang: faultproxy.Hang(), staleAnswer: faultproxy.HangAfter(), throttle: e.throttled,
	}
	added := e.add(faultproxy.Rule{Fault: faults[s.kind]})
	defer added.remove()
	time.Sleep(s.hold)

	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	if err := cluster.Poll(ctx, added.anyHit); err != nil {
		return fmt.Errorf("%s: %w", e.name, err)
	}
	return nil
}
