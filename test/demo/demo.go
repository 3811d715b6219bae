package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
	"github.com/multiccm/multiccm/test/harness/process"
	"github.com/multiccm/multiccm/test/harness/redfishdouble"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

// demo holds everything that the tour runs and talks about.
type demo struct {
	narrator
	dir, kubectl, kubeconfig, logPath string

	cluster  *cluster.Cluster
	vcenter  *vcenter.Server
	aws      *moto.Account
	bmc      *redfishdouble.Server
	multiccm *ccm.CCM

	vms, instances, servers []machine
	// serverList has the entries of the static shard's file.
	serverList string
	cleanups   []func() error
}

// start starts the cluster and the clouds. Call close even if it fails.
func (d *demo) start(ctx context.Context) (err error) {
	if d.kubectl, err = process.Find("kubectl"); err != nil {
		return err
	}
	if d.dir, err = os.MkdirTemp("", "multiccm-demo-"); err != nil {
		return err
	}
	d.onClose(func() error { return os.RemoveAll(d.dir) })
	if d.vcenter, err = vcenter.New(); err != nil {
		return err
	}
	d.onClose(infallible(d.vcenter.Close))
	if d.bmc, err = redfishdouble.New(d.dir); err != nil {
		return err
	}
	d.onClose(infallible(d.bmc.Close))

	var server *moto.Server
	slow, slowCtx := errgroup.WithContext(ctx)
	slow.Go(func() (err error) { d.cluster, err = cluster.Start(slowCtx, cluster.Options{}); return err })
	slow.Go(func() (err error) { server, err = moto.Start(slowCtx); return err })
	err = slow.Wait()
	if d.cluster != nil {
		d.onClose(d.cluster.Close)
	}
	if server != nil {
		d.onClose(infallible(server.Close))
	}
	if err != nil {
		return err
	}

	if d.aws, err = server.NewAccount(ctx, moto.AccountOptions{}); err != nil {
		return err
	}
	d.onClose(infallible(d.aws.Close))
	d.kubeconfig, err = d.cluster.Kubeconfig(cluster.User{Name: "admin", Admin: true})
	return err
}

// startMulticcm runs one process with a shard for each cloud, and one for the servers.
func (d *demo) startMulticcm(ctx context.Context) (err error) {
	args := []string{"--enabled-providers=vsphere,aws,static", "--out-of-service-taint=static"}
	for shard, config := range map[string]string{
		"vsphere": vcenter.ConfigWithZones(d.vcenter),
		"aws":     d.aws.Config(),
		"static":  "machines:\n" + d.serverList,
	} {
		path := filepath.Join(d.dir, shard+".conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			return err
		}
		args = append(args, "--provider-config="+shard+"="+path)
	}
	if d.multiccm, err = ccm.Start(ctx, d.cluster, ccm.Options{Args: args, Env: d.aws.Env()}); err != nil {
		return err
	}
	d.onClose(infallible(d.multiccm.Close))
	return d.followLog()
}

// followLog copies multiccm's output, which the harness keeps in memory, to a file.
func (d *demo) followLog() error {
	d.logPath = filepath.Join(d.dir, "multiccm.log")
	file, err := os.Create(d.logPath)
	if err != nil {
		return err
	}
	stop := make(chan struct{})
	var copier errgroup.Group
	copier.Go(func() error {
		for copied := 0; ; {
			n, err := file.WriteString(d.multiccm.Output()[copied:])
			if err != nil {
				return err
			}
			copied += n
			select {
			case <-stop:
				return nil
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	d.onClose(func() error {
		close(stop)
		return errors.Join(copier.Wait(), file.Close())
	})
	return nil
}

func (d *demo) onClose(cleanup func() error) { d.cleanups = append(d.cleanups, cleanup) }

// close stops every child and removes every file, the newest first.
func (d *demo) close() (err error) {
	for _, cleanup := range slices.Backward(d.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func infallible(cleanup func()) func() error {
	return func() error { cleanup(); return nil }
}
