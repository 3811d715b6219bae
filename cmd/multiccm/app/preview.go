package app

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect"
	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/sharding"
)

const (
	// A preview ends once it has been quiet for previewQuiet, which is longer than any
	// controller waits before it acts. One that keeps retrying ends after previewLimit.
	previewQuiet = 4 * time.Second
	previewLimit = 5 * time.Minute
)

// preview prints the plan of a dry run, and the errors that it meets.
func preview(ctx context.Context, config manager.Config, reader *inspect.Reader, out io.Writer) error {
	snapshot, err := reader.Snapshot(ctx)
	if err != nil {
		return err
	}
	config.Kube = reader.Kube
	var tried validator
	shard := config.Shards[0]
	tried.note(shard, manager.Preflight(ctx, config, shard, reader.Client.CoreV1(), sharding.PeersOf(snapshot.Leases), snapshot.Nodes))
	if len(tried.faults) > 0 {
		return fmt.Errorf("the changes cannot be shown from this machine. Give it the cloud's credentials, or set --preview=false:\n%s", strings.Join(tried.faults, "\n"))
	}

	lines := &distinctLines{out: out, seen: map[string]bool{}}
	config.Plan = lines
	m, err := manager.New(config)
	if err != nil {
		return err
	}
	logger := funcr.New(func(_, entry string) {
		if strings.Contains(entry, `"error"=`) {
			_, _ = fmt.Fprintln(lines, "would fail:", entry)
		}
	}, funcr.Options{})
	ctx, stop := context.WithTimeout(klog.NewContext(ctx, logger), previewLimit)
	defer stop()
	go func() {
		defer stop()
		awaitQuiet(ctx, config, m)
	}()
	err = m.Run(ctx)
	if err == nil && len(lines.seen) == 0 {
		say(out, "    nothing\n")
	}
	return err
}

func awaitQuiet(ctx context.Context, config manager.Config, m *manager.Manager) {
	last := activity{}
	for notify.Sleep(ctx, config.Clock, previewQuiet, nil) {
		current := readActivity()
		if m.Ready() == nil && current == last && current.queued == current.finished {
			return
		}
		last = current
	}
}

// activity counts what the controllers of this process have done.
type activity struct{ cloudRequests, queued, finished float64 }

func readActivity() (a activity) {
	families, _ := legacyregistry.DefaultGatherer.Gather() // Without them, the preview ends at its first check.
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			switch family.GetName() {
			case "multiccm_cloud_requests_total":
				a.cloudRequests += metric.GetCounter().GetValue()
			case "workqueue_adds_total":
				a.queued += metric.GetCounter().GetValue()
			case "workqueue_work_duration_seconds":
				a.finished += float64(metric.GetHistogram().GetSampleCount())
			}
		}
	}
	return a
}

// distinctLines prints each write once, indented. A write must be a whole line.
type distinctLines struct {
	out io.Writer

	mu   sync.Mutex
	seen map[string]bool
}

func (d *distinctLines) Write(line []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.seen[string(line)] {
		d.seen[string(line)] = true
		say(d.out, "    %s", line)
	}
	return len(line), nil
}
