package stockccm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/stockccm/internal/child"
	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// A child that exits is started again after a pause, which doubles
// unless the child has run for as long as the longest one.
const (
	shortestPause = time.Second
	longestPause  = time.Minute
)

var errStarting = errors.New("the stock CCM is starting")

// runner keeps one child running.
type runner struct {
	*program
	name  string
	flags []string
	api   gateway.API

	// stateChanged is called whenever the result of trouble has changed.
	stateChanged func()

	// alive is held while a child exists.
	alive sync.Mutex

	mu    sync.Mutex
	kill  context.CancelFunc
	state error
	// pauses counts the callers of whileStopped.
	pauses  int
	resumed notify.Broadcaster
}

// newRunner completes api. flags choose the child's controllers.
func newRunner(p *program, name string, flags []string, api gateway.API, stateChanged func()) *runner {
	r := &runner{program: p, name: name, flags: flags, api: api, stateChanged: stateChanged, kill: func() {}, state: errStarting}
	r.api.Upstream = p.upstream
	r.api.Allows = func(request gateway.Request) bool { return p.allows(request, api.Services.Store) }
	r.api.Refused = func(request string) { r.report(providers.ChildRefused, p.masker.Replace(request)) }
	return r
}

// trouble returns nil while the child works, errStarting, or how it has last exited.
func (r *runner) trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *runner) setState(state error) {
	r.mu.Lock()
	r.state = state
	r.mu.Unlock()
	r.stateChanged()
}

func (r *runner) report(kind providers.ChildEventKind, message string) {
	r.opts.ReportChild(providers.ChildEvent{Child: r.name, Kind: kind, Message: message})
}

// run returns once ctx has ended and the child is gone.
func (r *runner) run(ctx context.Context) {
	defer r.report(providers.ChildStopped, "")
	pause := shortestPause
	for r.resumed.Await(ctx, r.mayStart) {
		started := r.opts.Clock.Now()
		exit := r.runOnce(ctx)
		if exit == nil {
			r.setState(errStarting)
			continue
		}
		if r.opts.Clock.Since(started) > longestPause {
			pause = shortestPause
		}
		r.setState(fmt.Errorf("the stock CCM %w; its output is in the log", exit))
		r.report(providers.ChildExited, exit.Error())
		notify.Sleep(ctx, r.opts.Clock, pause, nil)
		pause = min(2*pause, longestPause)
	}
}

func (r *runner) mayStart() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pauses == 0
}

// runOnce returns nil if the child was stopped on purpose.
func (r *runner) runOnce(ctx context.Context) error {
	r.alive.Lock()
	defer r.alive.Unlock()
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	r.mu.Lock()
	r.kill = kill
	r.mu.Unlock()
	if ctx.Err() != nil || !r.mayStart() {
		return nil
	}

	logger := klog.FromContext(ctx).WithValues("child", r.name)
	var working sync.Once
	defer working.Do(func() {}) // A request that is still under way must not report a dead child as running.
	api := r.api
	api.Watching = func() {
		working.Do(func() {
			logger.Info("The stock CCM is running")
			r.setState(nil)
			r.report(providers.ChildRunning, "")
		})
	}
	server, err := gateway.Listen(api)
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	defer server.Close()

	command, err := r.commandLine()
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	logger.Info("Starting the stock CCM", "program", r.Command[0])
	exit := child.Run(ctx, child.Spec{
		Command:  command,
		Env:      r.Env,
		File:     server.Kubeconfig,
		TermLeft: r.opts.TermLeft,
		Output:   func(line string) { logger.Info(strings.ReplaceAll(r.masker.Replace(line), server.Token, "[masked]")) },
	})
	if ctx.Err() != nil {
		logger.Info("The stock CCM has stopped")
		return nil
	}
	return exit
}

// commandLine adds multiccm's flags to the operator's.
func (r *runner) commandLine() ([]string, error) {
	added := []string{"--kubeconfig=" + child.FilePath, "--leader-elect=false", "--secure-port=0", "--configure-cloud-routes=false"}
	if r.vendor != "azure" { // It has no such flags.
		// Older releases listen on this port even without webhooks, and refuse 0 for both ports.
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		added = append(added, "--webhook-bind-address=127.0.0.1", fmt.Sprint("--webhook-secure-port=", port))
	}
	if _, given := r.Command.Flag("kube-api-qps"); !given {
		// The gateway answers from memory, and what it passes on is under the shard's own limit.
		added = append(added, "--kube-api-qps=5000", "--kube-api-burst=5000")
	}
	return slices.Concat(r.Command, added, r.flags), nil
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return int(netip.MustParseAddrPort(listener.Addr().String()).Port()), listener.Close()
}

// whileStopped kills the child, calls change, and then lets a new child start.
func (r *runner) whileStopped(change func()) {
	r.mu.Lock()
	r.pauses++
	r.kill()
	r.mu.Unlock()

	r.alive.Lock()
	change()
	r.alive.Unlock()

	r.mu.Lock()
	r.pauses--
	r.mu.Unlock()
	r.resumed.Notify()
}
