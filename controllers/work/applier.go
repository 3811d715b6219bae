package work

import (
	"context"
	"fmt"
	"io"
	"sync"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/providers"
)

// Applier carries out a shard's changes or, in a dry run, prints them instead.
// The zero value carries them out.
type Applier struct {
	shard string
	plan  io.Writer

	// printed keeps a change that is never made from being printed at every pass.
	printed sync.Map
}

// NewDryRun returns an Applier that makes no change, and writes each to plan once.
func NewDryRun(shard string, plan io.Writer) *Applier { return &Applier{shard: shard, plan: plan} }

// DryRun reports whether changes are only printed.
func (a *Applier) DryRun() bool { return a.plan != nil }

// For returns the Apply for changes made on behalf of subject, such as "node/a".
func (a *Applier) For(ctx context.Context, subject string) providers.Apply {
	return func(description string, change func() error) error {
		if a.DryRun() {
			return a.print(subject, description)
		}
		if err := change(); err != nil {
			return err
		}
		klog.FromContext(ctx).Info("Made a change", "for", subject, "change", description)
		return nil
	}
}

// Quietly is For for routine changes, which are logged at a higher verbosity.
func (a *Applier) Quietly(ctx context.Context, subject string) providers.Apply {
	return a.For(klog.NewContext(ctx, klog.FromContext(ctx).V(3)), subject)
}

func (a *Applier) print(subject, description string) error {
	line := printable.Line(fmt.Sprintf("%s %s: would %s", a.shard, subject, description))
	if _, repeated := a.printed.LoadOrStore(line, true); repeated {
		return nil
	}
	if _, err := fmt.Fprintln(a.plan, line); err != nil {
		return fmt.Errorf("printing the plan: %w", err)
	}
	return nil
}
