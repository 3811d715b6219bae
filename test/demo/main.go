// Command demo runs multiccm against a local cluster and two simulated clouds,
// and narrates what it does from the API server's state. It fails if something
// that it announces does not happen. Run it with `make demo`.
//
// After the tour the cluster stays up until Ctrl-C, unless DEMO_EXIT is true.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// In `make demo | tee`, Ctrl-C ends the reader first. That must not cut the cleanup short.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, narrator{os.Stdout})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, n narrator) (err error) {
	exit, err := strconv.ParseBool(cmp.Or(os.Getenv("DEMO_EXIT"), "0"))
	if err != nil {
		return fmt.Errorf("DEMO_EXIT is %q: use 1 or 0", os.Getenv("DEMO_EXIT"))
	}
	d := &demo{narrator: n}
	defer func() { err = errors.Join(err, d.close()) }()

	n.say("Starting kube-apiserver, etcd, a simulated vCenter (vcsim), AWS (moto) and BMC.")
	stopProgress := n.showProgress()
	err = d.start(ctx)
	stopProgress()
	if err == nil {
		err = d.tour(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil || exit:
		return err
	}
	return d.stayUp(ctx)
}

// stayUp leaves the cluster to the user until ctx ends.
func (d *demo) stayUp(ctx context.Context) error {
	d.say("\nThe cluster stays up until Ctrl-C, which also removes these files.")
	d.table([][]string{
		{"kubeconfig:", d.kubeconfig},
		{"multiccm's log:", d.logPath},
		{"try:", shellLine(d.kubectl, "--kubeconfig="+d.kubeconfig, "get", "nodes", "-L", "multiccm.io/shard")},
	})
	code, _ := d.multiccm.Wait(ctx) // It fails only when ctx ends.
	if ctx.Err() == nil {
		return fmt.Errorf("multiccm exited with code %d:\n%s", code, d.multiccm.Tail(30))
	}
	d.say("\nStopping.")
	return nil
}
