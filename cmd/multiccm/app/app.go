// Package app is the multiccm command, less its backends. A program that calls
// Run with backends of its own is a complete cloud controller manager.
package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // Metrics of clients, queues and electors.
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/manager"
	"github.com/multiccm/multiccm/internal/printable"
	"github.com/multiccm/multiccm/internal/version"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm"
)

// shutdownTimeout is within a Pod's default grace period.
const shutdownTimeout = 25 * time.Second

// Run runs the command line in os.Args with the given types of backend, and
// returns the exit code. It stops cleanly on SIGTERM and SIGINT.
func Run(types ...providers.Type) int {
	if len(os.Args) > 1 && os.Args[1] == stockccm.SuperviseCommand {
		return stockccm.Supervise(os.Args[2:])
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	defer logs.FlushLogs()

	command, err := newCommand(types)
	if err == nil {
		command.adoptName(os.Args)
		err = command.ExecuteContext(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "multiccm:", strings.TrimSpace(printable.Lines(err.Error())))
		return 1
	}
	return 0
}

func runManager(ctx context.Context, opts *options) error {
	if err := logsapi.ValidateAndApply(opts.logging, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	config, err := opts.managerConfig()
	if err != nil {
		return err
	}
	tuneGoRuntime()
	logger := klog.FromContext(ctx)
	logger.Info("Starting multiccm", "version", version.String(), "identity", config.Election.Identity)
	if idle := opts.flagsWithoutEffect(); len(idle) > 0 {
		logger.Info("Warning: these flags are accepted, but have no effect", "flags", idle)
	}
	for _, shard := range config.Shards {
		replacesStock := shard.ReplacedLease != "" && shard.Controllers.Service
		if replacesStock && shard.Type.NoLoadBalancers && shard.LoadDelegate == nil {
			logger.Info("Warning: unlike the stock CCM that it replaces, the shard serves no Service without --stock-ccm", "shard", shard.Name)
		}
	}

	m, err := manager.New(config)
	if err != nil {
		return err
	}
	stopServing, err := serve(opts.stock, m.Ready)
	if err != nil {
		return err
	}
	defer stopServing()

	stopped := make(chan error, 1)
	go func() { stopped <- m.Run(ctx) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
		logger.Info("Stopping")
	}
	select {
	case err := <-stopped:
		return err
	case <-time.After(shutdownTimeout):
		return errors.New("a shard did not stop in time; its Lease will run out")
	}
}
