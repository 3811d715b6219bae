package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/process"
)

// profile starts a CPU profile of about as long as the work on so many Nodes takes.
// done waits for it, and adds one of the heap.
func (b *bench) profile(ctx context.Context, t *trial, work string, size int) (done func() error) {
	if b.profiles == "" || !t.who.isMulticcm() {
		return func() error { return nil }
	}
	save := func(kind, query string) error {
		_, body, err := t.ccm.Get(ctx, "/debug/pprof/"+kind+query)
		name := fmt.Sprintf("%s-%s-%d.%s", strings.TrimPrefix(t.who.lease(), "multiccm-"), work, size, kind)
		return errors.Join(err, os.MkdirAll(b.profiles, 0o750), os.WriteFile(filepath.Join(b.profiles, name), []byte(body), 0o600))
	}
	var cpu errgroup.Group
	cpu.Go(func() error { return save("profile", fmt.Sprint("?seconds=", size/100)) })
	return func() error { return errors.Join(cpu.Wait(), save("heap", "?gc=1")) }
}

// uncachePrograms makes the two programs whose memory is compared start as on a new machine.
func uncachePrograms() error {
	own, ownErr := ccm.Binary()
	stock, stockErr := process.Find("aws-cloud-controller-manager")
	if err := errors.Join(ownErr, stockErr); err != nil {
		return err
	}
	return errors.Join(process.Uncache(own), process.Uncache(stock))
}

// ownCPU is that of the simulators and the kubelets' stand-ins.
func ownCPU() time.Duration {
	usage, _ := process.UsageOf(os.Getpid()) // Where it is unknown, so is a CCM's, and that is reported.
	return usage.CPU
}
