package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/released"
)

// version is a build of multiccm: an earlier release, or today's code.
type version struct{ name, program string }

func versionsOf(t *testing.T, release released.Release) (old, current version) {
	t.Helper()
	return version{"release " + release.Name, release.Binary(t)}, version{"today's build", must(ccm.Binary())}
}

// inBothOrders runs test in a new world for the upgrade from each release, and for the rollback to it.
func inBothOrders(t *testing.T, test func(w *world, first, second version)) {
	t.Helper()
	released.ForEach(t, func(t *testing.T, release released.Release) {
		old, current := versionsOf(t, release)
		t.Run("upgrade", func(t *testing.T) { test(newWorld(t), old, current) })
		t.Run("rollback", func(t *testing.T) { test(newWorld(t), current, old) })
	})
}

// startVersion is startAs for a given version.
func (w *world) startVersion(v version, user string, args ...string) *ccm.CCM {
	w.t.Helper()
	options := w.options(args...)
	options.Program = v.program
	options.User = user
	replica := w.startWith(options)
	w.must(replica.WaitReady(w.t.Context()))
	return replica
}

// awaitAtLeast waits until the sum of a metric's series with the labels has reached want.
func (w *world) awaitAtLeast(replica *ccm.CCM, name string, labels map[string]string, want float64) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s%v is at least %v", name, labels, want), func(ctx context.Context) error {
		got, err := replica.Metric(ctx, name, labels)
		if err == nil && got < want {
			err = fmt.Errorf("it is %v", got)
		}
		return err
	})
}
