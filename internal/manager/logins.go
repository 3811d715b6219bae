package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/providers"
)

// candidate is a backend from a new configuration, whose login some endpoints have
// rejected while they accept the old one. The shard keeps its old backend meanwhile.
type candidate struct {
	*backend
	rejectedBy []string
}

// tryLogins probes a newly built backend. It returns nil if the backend may replace
// the current one, which may be nil.
//
// It waits only for the endpoints that work now, so one that is down holds up no reload.
func tryLogins(ctx context.Context, b, current *backend) *candidate {
	if current == nil {
		return nil
	}
	old := current.endpoints.health()
	awaited := slices.DeleteFunc(slices.Clone(b.endpoints.names), func(name string) bool { return old[name].State != shardstatus.EndpointHealthy })
	if len(awaited) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := &candidate{backend: b}
	probe(ctx, b.Backend, b.endpoints.names, func(endpoint providers.Endpoint) {
		at := slices.Index(awaited, endpoint.Name)
		if at < 0 {
			return
		}
		if errors.Is(endpoint.Err, providers.ErrRejected) {
			b.endpoints.record(endpoint)
			c.rejectedBy = append(c.rejectedBy, endpoint.Name)
		}
		awaited = slices.Delete(awaited, at, at+1)
		if len(awaited) == 0 {
			cancel()
		}
	})
	if len(c.rejectedBy) == 0 {
		return nil
	}
	return c
}

func (c *candidate) err() error {
	var rejections []error
	health := c.endpoints.health()
	for _, name := range c.rejectedBy {
		rejections = append(rejections, fmt.Errorf("endpoint %s rejects the new login, while the old one still works: %s", name, health[name].Message))
	}
	return errors.Join(rejections...)
}

// reviewCandidate takes the candidate once its login works, as when a password was
// changed in the file first, or once the old login is rejected too. An outage decides nothing.
func (s *shard) reviewCandidate(ctx context.Context, tryAgain bool) {
	c := s.candidate
	if tryAgain {
		probe(ctx, c.Backend, c.endpoints.names, c.endpoints.record)
	}
	old := s.currentBackend().endpoints.health()
	health := c.endpoints.health()
	for _, name := range c.rejectedBy {
		if health[name].State != shardstatus.EndpointHealthy && old[name].State != shardstatus.EndpointRejected {
			return
		}
	}
	s.candidate = nil
	s.replaceBackend(ctx, c.backend)
}

func (s *shard) dropCandidate(ctx context.Context) {
	if s.candidate != nil {
		s.candidate.retire(ctx)
		s.candidate = nil
	}
}
