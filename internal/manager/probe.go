package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/controllers/work"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/sharding"
	"github.com/multiccm/multiccm/providers"
)

const (
	probeTimeout = 10 * time.Second

	// Probes are shortestProbeGap apart while anything is amiss, and otherwise longestProbeGap.
	shortestProbeGap = 3 * time.Second
	longestProbeGap  = 30 * time.Second
)

var errNoProbeResult = errors.New("the probe gave no result")

// keepProbing runs on standbys too, so that they know whether they may campaign.
func (s *shard) keepProbing(ctx context.Context, b *backend) {
	clock := s.manager.Clock
	p := &prober{shard: s, backend: b, reported: map[string]sharding.EndpointState{}}
	for {
		p.probe(ctx)
		if !notify.Sleep(ctx, clock, shortestProbeGap, nil) {
			return
		}
		healthy := b.endpoints.count(sharding.EndpointHealthy) == len(b.endpoints.names)
		if healthy && !notify.Sleep(ctx, clock, longestProbeGap-shortestProbeGap, b.reprobe) {
			return
		}
	}
}

type prober struct {
	shard   *shard
	backend *backend

	mu       sync.Mutex
	answered map[string]bool
	reported map[string]sharding.EndpointState
}

func (p *prober) probe(ctx context.Context) {
	p.answered = map[string]bool{}
	bounded, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := work.Contain(func() error {
		p.backend.Probe(bounded, func(endpoint providers.Endpoint) { p.record(ctx, endpoint) })
		return nil
	})
	for _, name := range p.backend.endpoints.names {
		p.record(ctx, providers.Endpoint{Name: name, Err: cmp.Or(err, errNoProbeResult)})
	}
}

// record takes an endpoint's first answer of a probe, and speaks if its state has changed.
func (p *prober) record(ctx context.Context, endpoint providers.Endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answered[endpoint.Name] || ctx.Err() != nil {
		return
	}
	p.answered[endpoint.Name] = true
	p.backend.endpoints.record(endpoint)
	p.shard.changed.Raise()

	health := p.backend.endpoints.health()[endpoint.Name]
	p.shard.metrics.EndpointUp.WithLabelValues(endpoint.Name).Set(metrics.Flag(health.State == sharding.EndpointHealthy))
	if p.reported[endpoint.Name] == health.State {
		return
	}
	p.reported[endpoint.Name] = health.State
	switch health.State {
	case sharding.EndpointHealthy:
		klog.FromContext(ctx).Info("Endpoint is healthy", "endpoint", endpoint.Name, "scope", endpoint.Scope)
	case sharding.EndpointFailing:
		p.shard.warn(ctx, reasonEndpointFailing, fmt.Sprintf("Endpoint %s fails: %s", endpoint.Name, health.Message))
	case sharding.EndpointRejected:
		p.shard.warn(ctx, reasonEndpointRejected, fmt.Sprintf("Endpoint %s rejects this replica: %s", endpoint.Name, health.Message))
	case sharding.EndpointWrongScope:
		p.shard.warn(ctx, reasonWrongScope, "Refused: "+health.Message)
	case sharding.EndpointPending:
	}
}
