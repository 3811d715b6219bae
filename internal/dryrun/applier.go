// Package dryrun implements --dry-run, which prints each change in place of
// making it.
//
// Every change to a cloud or to a Kubernetes object goes through an [Applier].
// The controllers do not know whether theirs makes changes or prints them, so a
// dry run follows the same code as a real one.
package dryrun

import (
	"context"
	"fmt"
	"io"
	"sync"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/providers"
)

// Applier either calls change or only prints its description. The subject is
// the object that the change is for, such as "node/a".
type Applier func(ctx context.Context, subject, description string, change func() error) error

// For returns the Apply that a backend uses for its changes on behalf of subject.
func (a Applier) For(ctx context.Context, subject string) providers.Apply {
	return func(description string, change func() error) error {
		return a(ctx, subject, description, change)
	}
}

// ForRoutine is like For, but for frequent changes, which are logged only from --v=3.
func (a Applier) ForRoutine(ctx context.Context, subject string) providers.Apply {
	return a.For(klog.NewContext(ctx, klog.FromContext(ctx).V(3)), subject)
}

// Execute is the Applier of a real run. It makes the change and logs it.
func Execute(ctx context.Context, subject, description string, change func() error) error {
	if err := change(); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Made a change", "for", subject, "change", description)
	return nil
}

// Print returns the Applier of a dry run, which writes each change to plan.
//
// A change that is never made stays necessary, so the controllers ask for it
// again at every pass. It is printed only the first time.
func Print(shard string, plan io.Writer) Applier {
	var printed sync.Map
	return func(_ context.Context, subject, description string, _ func() error) error {
		line := printable.Line(fmt.Sprintf("%s %s: would %s", shard, subject, description))
		if _, repeated := printed.LoadOrStore(line, true); repeated {
			return nil
		}
		if _, err := fmt.Fprintln(plan, line); err != nil {
			return fmt.Errorf("printing the plan: %w", err)
		}
		return nil
	}
}
