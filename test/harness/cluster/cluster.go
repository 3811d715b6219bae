// Package cluster runs a real kube-apiserver and etcd on 127.0.0.1, with RBAC
// and an audit log, and stands in for the kubelets.
//
// There is no kube-controller-manager: nothing collects garbage, finishes a
// namespace's deletion, allocates podCIDRs or notices a silent kubelet.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/multiccm/multiccm/test/harness/process"
)

const startTimeout = 5 * time.Minute

// Options adjusts a Cluster. The zero value suits tests.
type Options struct {
	// NoAudit turns the audit log off, which spares a benchmark its cost.
	NoAudit bool
	// Flags sets kube-apiserver flags, named without dashes.
	Flags map[string]string
}

// Cluster is a running control plane. Its methods are safe for concurrent use,
// except that Reset and Close need it to be idle.
type Cluster struct {
	// Client and Config act as [AdminUser], with no client-side rate limit.
	Client kubernetes.Interface
	Config *rest.Config

	dir, addr       string
	etcd, apiServer *daemon
	audit           *auditLog
	// baseline is etcd's revision when the cluster was new.
	baseline int64

	mu    sync.Mutex
	plane envtest.ControlPlane
}

// Start starts a Cluster and waits until it is ready.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "multiccm-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, opts); err != nil {
		err = fmt.Errorf("start a cluster: %w%s%s", err, c.etcd.logTail(), c.apiServer.logTail())
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// StartForTest starts a Cluster of the test's own. A [Pool] is far cheaper.
func StartForTest(t testing.TB, opts Options) *Cluster {
	t.Helper()
	c, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func (c *Cluster) start(ctx context.Context, opts Options) (err error) {
	if err := errors.Join(c.configureEtcd(), c.configureAPIServer(opts)); err != nil {
		return err
	}
	if err := c.plane.Start(); err != nil {
		return err
	}
	if c.Config, err = c.ConfigFor(User{Name: AdminUser, Admin: true}); err != nil {
		return err
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if err := c.waitReady(ctx); err != nil {
		return err
	}
	if c.baseline, err = c.revision(ctx); err != nil {
		return err
	}
	return c.audit.forget()
}

func (c *Cluster) configureEtcd() (err error) {
	if c.etcd, err = newDaemon(c.dir, "etcd"); err != nil {
		return err
	}
	clientPort, clientErr := process.FreePort()
	peerPort, peerErr := process.FreePort()
	c.plane.Etcd = &envtest.Etcd{ // envtest turns fsync off.
		Path:         c.etcd.launcher,
		URL:          &url.URL{Scheme: "http", Host: process.Addr(clientPort)},
		DataDir:      filepath.Join(c.dir, "data"),
		StartTimeout: startTimeout,
	}
	c.plane.Etcd.Configure().
		Set("listen-peer-urls", "http://"+process.Addr(peerPort)).
		// A lone member still waits out an election before it serves.
		Set("heartbeat-interval", "20").
		Set("election-timeout", "100")
	return errors.Join(clientErr, peerErr)
}

func (c *Cluster) configureAPIServer(opts Options) (err error) {
	if c.apiServer, err = newDaemon(c.dir, "kube-apiserver"); err != nil {
		return err
	}
	port, err := process.FreePort()
	if err != nil {
		return err
	}
	c.addr = process.Addr(port)
	server := c.plane.GetAPIServer()
	server.Path, server.CertDir, server.StartTimeout = c.apiServer.launcher, c.dir, startTimeout
	server.ListenAddr = envtest.ListenAddr{Address: "127.0.0.1", Port: strconv.Itoa(port)}
	flags := server.Configure().
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "10.96.0.0/16").
		Set("etcd-count-metric-poll-period", "0").
		// Both wait for a controller that does not run here.
		Set("disable-admission-plugins", "ServiceAccount,TaintNodesByCondition")
	if !opts.NoAudit {
		if c.audit, err = newAuditLog(c.dir, flags); err != nil {
			return err
		}
	}
	for name, value := range opts.Flags {
		flags.Set(name, value)
	}
	return nil
}

// waitReady also waits for the objects that the API server creates in the
// background, so that Reset counts them as part of a new cluster.
func (c *Cluster) waitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	core := c.Client.CoreV1()
	return Poll(ctx, func(ctx context.Context) error {
		if err := core.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		var get metav1.GetOptions
		_, namespace := core.Namespaces().Get(ctx, "kube-node-lease", get)
		_, service := core.Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", get)
		_, clientCA := core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, "extension-apiserver-authentication", get)
		return errors.Join(namespace, service, clientCA)
	})
}

// Addr returns the API server's host and port.
func (c *Cluster) Addr() string { return c.addr }

// CPU returns what the API server and etcd have used so far, on Linux.
func (c *Cluster) CPU() (time.Duration, error) {
	apiServer, apiServerErr := process.UsageOf(c.apiServer.pid())
	etcd, etcdErr := process.UsageOf(c.etcd.pid())
	return apiServer.CPU + etcd.CPU, errors.Join(apiServerErr, etcdErr)
}

// ServingCert returns the files of a certificate for 127.0.0.1 that the
// cluster's clients trust, and of its key.
func (c *Cluster) ServingCert() (certFile, keyFile string) {
	return filepath.Join(c.dir, "apiserver.crt"), filepath.Join(c.dir, "apiserver.key")
}

// StopAPIServer kills the API server. etcd keeps the data.
func (c *Cluster) StopAPIServer() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.apiServer.kill(), c.audit.abandon())
}

// StartAPIServer starts a stopped API server again, on the same port and with
// the same credentials. It leaves a running one alone.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.apiServer.running() {
		if err := c.plane.APIServer.Start(); err != nil {
			return fmt.Errorf("start the API server: %w%s", err, c.apiServer.logTail())
		}
	}
	return c.waitReady(ctx)
}

// RestartAPIServer kills the API server and starts it again.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	if err := c.StopAPIServer(); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

// Close kills the control plane and removes its files.
func (c *Cluster) Close() error {
	return errors.Join(c.apiServer.kill(), c.etcd.kill(), os.RemoveAll(c.dir))
}
