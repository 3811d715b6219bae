package manager

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

// Reasons of the Events about a stock CCM that runs as a child process.
const (
	reasonChildExited  = "StockCCMExited"
	reasonChildRefused = "StockCCMRefused"
)

// children holds the state of a shard's child processes, by name. One that was stopped on purpose has none.
type children struct {
	mu     sync.Mutex
	byName map[string]shardstatus.ChildHealth
}

func (c *children) health() map[string]shardstatus.ChildHealth {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byName)
}

// record returns the child's state before the event.
func (c *children) record(event providers.ChildEvent) shardstatus.ChildHealth {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.byName[event.Child]
	after := before
	switch event.Kind {
	case providers.ChildStopped:
		delete(c.byName, event.Child)
		return before
	case providers.ChildRunning:
		after.Running = true
	case providers.ChildExited:
		after.Running = false
		after.Restarts++
		after.LastExit = event.Message
	case providers.ChildRefused:
		after.Refused++
		after.LastRefused = event.Message
	}
	if c.byName == nil {
		c.byName = map[string]shardstatus.ChildHealth{}
	}
	c.byName[event.Child] = after
	return before
}

// reportChild implements providers.Options.ReportChild.
func (s *shard) reportChild(ctx context.Context, event providers.ChildEvent) {
	before := s.children.record(event)
	restarts := s.metrics.ChildRestarts.WithLabelValues(event.Child)
	refused := s.metrics.ChildRefused.WithLabelValues(event.Child)
	switch event.Kind {
	case providers.ChildStopped:
		s.metrics.ChildUp.DeleteLabelValues(event.Child)
		return
	case providers.ChildExited:
		restarts.Inc()
		s.warn(ctx, reasonChildExited, fmt.Sprintf("The stock CCM for %s %s, and is started again. Its output is in the log", event.Child, event.Message))
	case providers.ChildRefused:
		refused.Inc()
		if before.LastRefused != event.Message {
			s.warn(ctx, reasonChildRefused, fmt.Sprintf("The stock CCM for %s may not %s", event.Child, event.Message))
		}
	case providers.ChildRunning:
	}
	s.metrics.ChildUp.WithLabelValues(event.Child).Set(metrics.Flag(s.children.health()[event.Child].Running))
}
