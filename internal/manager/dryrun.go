package manager

import (
	"cmp"
	"context"

	"github.com/multiccm/multiccm/controllers"
)

// simulate is the dry run's counterpart of compete. It runs the controllers at
// once, without a Lease. The fence is never opened, so a write that bypasses the
// dry run's Writer is refused.
func (s *shard) simulate(ctx context.Context) error {
	s.keepRunning(ctx, func(ctx context.Context, b *backend) error {
		config := s.controllersConfig(b)
		config.IsDefault = func() bool { return s.wouldBeDefault(b) }
		return controllers.Run(ctx, config)
	})
	return nil
}

// wouldBeDefault is what isDefault would return after a real run had recorded its proposal.
func (s *shard) wouldBeDefault(b *backend) bool {
	return cmp.Or(s.manager.DefaultLoadBalancer, s.manager.recordedDefault(), s.proposedDefault(b)) == s.Name
}
