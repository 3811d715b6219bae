package manager

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

const (
	probeTimeout = 10 * time.Second

	// Probes are longestProbeGap apart while all endpoints are healthy, and otherwise shortestProbeGap.
	shortestProbeGap = 3 * time.Second
	longestProbeGap  = 30 * time.Second
)

var errNoProbeResult = errors.New("the probe gave no result")

// keepProbing checks the backend's endpoints until ctx ends. It runs on standbys
// too, so that they know whether they may take part in the election.
func (s *shard) keepProbing(ctx context.Context, b *backend) {
	clock := s.manager.Clock
	p := &prober{shard: s, backend: b, reported: map[string]shardstatus.EndpointState{}}
	for {
		probe(ctx, b.Backend, b.endpoints.names, func(endpoint providers.Endpoint) { p.record(ctx, endpoint) })
		if !notify.Sleep(ctx, clock, shortestProbeGap, nil) {
			return
		}
		if b.endpoints.healthy() && !notify.Sleep(ctx, clock, longestProbeGap-shortestProbeGap, b.reprobe) {
			return
		}
	}
}

// probe reports each of the named endpoints exactly once, one at a time, whatever the backend does.
func probe(ctx context.Context, backend providers.Backend, names []string, report func(providers.Endpoint)) {
	var mu sync.Mutex
	answered := map[string]bool{}
	once := func(endpoint providers.Endpoint) {
		mu.Lock()
		defer mu.Unlock()
		if !answered[endpoint.Name] {
			answered[endpoint.Name] = true
			report(endpoint)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	backend.Probe(ctx, once)
	for _, name := range names {
		once(providers.Endpoint{Name: name, Err: errNoProbeResult})
	}
}

type prober struct {
	shard    *shard
	backend  *backend
	reported map[string]shardstatus.EndpointState
}

// record stores a probe's result, and logs it if the endpoint's state has changed.
func (p *prober) record(ctx context.Context, endpoint providers.Endpoint) {
	if ctx.Err() != nil {
		return
	}
	p.backend.endpoints.record(endpoint)
	p.shard.changed.Notify()

	health := p.backend.endpoints.health()[endpoint.Name]
	p.shard.metrics.EndpointUp.WithLabelValues(endpoint.Name).Set(metrics.Flag(health.State == shardstatus.EndpointHealthy))
	if p.reported[endpoint.Name] == health.State {
		return
	}
	p.reported[endpoint.Name] = health.State
	switch health.State {
	case shardstatus.EndpointHealthy:
		klog.FromContext(ctx).Info("Endpoint is healthy", "endpoint", endpoint.Name, "scope", endpoint.Scope)
	case shardstatus.EndpointFailing:
		p.shard.warn(ctx, reasonEndpointFailing, fmt.Sprintf("Endpoint %s fails: %s", endpoint.Name, health.Message))
	case shardstatus.EndpointRejected:
		p.shard.warn(ctx, reasonEndpointRejected, fmt.Sprintf("Endpoint %s rejects this replica: %s", endpoint.Name, health.Message))
	case shardstatus.EndpointWrongScope:
		p.shard.warn(ctx, reasonWrongScope, "Refused: "+health.Message)
	case shardstatus.EndpointPending:
	}
}
