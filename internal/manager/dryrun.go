package manager

import (
	"context"
)

// simulate is the dry run's counterpart of compete. It runs the controllers at
// once, without a Lease. The fence is never opened, so a write that bypasses the
// dry run's Writer is refused.
func (s *shard) simulate(ctx context.Context) error {
	s.keepRunning(ctx, s.runOnOwnProposal)
	return nil
}
