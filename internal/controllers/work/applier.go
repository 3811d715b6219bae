package work

import (
	"context"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
)

// Applier carries out a shard's changes to its cloud.
type Applier struct{}

// For returns the Apply for changes made on behalf of subject, such as "node/a".
func (a *Applier) For(ctx context.Context, subject string) providers.Apply {
	return func(description string, change func() error) error {
		if err := change(); err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Changed the cloud", "for", subject, "change", description)
		return nil
	}
}
