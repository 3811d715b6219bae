// Package migrate hands a cloud over from its stock CCM to a shard, and back.
//
// It keeps no state of its own. Each step reads from the cluster whether it is done,
// so a migration can be interrupted at any point and run again.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

const pollPeriod = 500 * time.Millisecond

var errNoLease = errors.New("has no Lease")

// Migration is about one stock CCM, and the shard that has the name of its provider.
type Migration struct {
	Stock  workload.StockCCM
	Client kubernetes.Interface
	// Reader reads the Leases in the namespace of the stock CCM's.
	Reader *inspect.Reader
	Types  map[string]providers.Type
}

// Shard returns the name of the shard.
func (m Migration) Shard() sharding.Name { return sharding.Name(m.Stock.Provider()) }

// Choose returns the stock CCM whose workload is named, or else the only one of a known type.
func Choose(all []workload.StockCCM, name string, types map[string]providers.Type) (workload.StockCCM, error) {
	var found []string
	for _, ccm := range all {
		found = append(found, fmt.Sprintf("%s (%s)", ccm, ccm.Provider()))
	}
	fitting := slices.DeleteFunc(slices.Clone(all), func(ccm workload.StockCCM) bool {
		t, known := types[ccm.Provider()]
		return !known || t.Static || name != "" && name != ccm.String()
	})
	switch {
	case len(fitting) == 1:
		return fitting[0], nil
	case len(all) == 0:
		return workload.StockCCM{}, errors.New("no DaemonSet or Deployment runs a stock CCM with --cloud-provider. " +
			"A static pod, or a CCM in a managed control plane, must be stopped and started by hand")
	}
	return workload.StockCCM{}, fmt.Errorf("give --stock with one stock CCM of a type that this build has. The cluster has: %s", strings.Join(found, ", "))
}

// Step is one step of a migration.
type Step struct {
	// Title says what the step does, as an instruction.
	Title string

	// act makes the step's changes. It must be harmless to repeat, and may be nil.
	act func(context.Context) error

	// check returns nil once the step is done, and otherwise what it waits for.
	check func(context.Context) error
}

// Describe lists the steps.
func Describe(steps []Step) string {
	var text strings.Builder
	for i, step := range steps {
		fmt.Fprintf(&text, "%d. %s\n", i+1, printable.Lines(step.Title))
	}
	return text.String()
}

// Run takes the steps in order, and gives each the timeout.
func Run(ctx context.Context, steps []Step, timeout time.Duration, out io.Writer) error {
	for i, step := range steps {
		_, _ = fmt.Fprintf(out, "%d. %s\n", i+1, printable.Lines(step.Title))
		if err := step.run(ctx, timeout, out); err != nil {
			return fmt.Errorf("step %d is not done: %w. Run the command again to go on from there", i+1, err)
		}
	}
	return nil
}

func (s Step) run(ctx context.Context, timeout time.Duration, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if s.act != nil {
		if err := s.act(ctx); err != nil {
			return err
		}
	}
	if s.check == nil {
		return nil
	}
	var waitingFor error
	err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
		err := s.check(ctx)
		if err != nil && ctx.Err() == nil && (waitingFor == nil || err.Error() != waitingFor.Error()) {
			waitingFor = err
			_, _ = fmt.Fprintf(out, "   Waiting: %s\n", printable.Line(err.Error()))
		}
		return err == nil, nil
	})
	if err != nil && waitingFor != nil {
		return waitingFor
	}
	return err
}

// readShard returns the shard as its Lease shows it, or an error if it has none.
func (m Migration) readShard(ctx context.Context) (*inspect.Shard, error) {
	snapshot, err := m.Reader.Shards(ctx)
	if err != nil {
		return nil, err
	}
	shard := inspect.NewCluster(snapshot, m.Types).Shard(m.Shard())
	if shard == nil {
		return nil, fmt.Errorf("shard %s %w in %s. Its pods' log says why, once they are installed", m.Shard(), errNoLease, snapshot.Namespace)
	}
	return shard, nil
}

// installations returns the Deployments of the chart that run the shard.
func (m Migration) installations(ctx context.Context) ([]workload.Workload, error) {
	all, err := workload.List(ctx, m.Client)
	return slices.DeleteFunc(all, func(w workload.Workload) bool { return !slices.Contains(w.Shards(), m.Shard()) }), err
}
