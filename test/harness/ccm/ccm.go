// Package ccm runs cloud-controller-managers as real processes against a test
// cluster: multiccm, and the stock AWS one that it is compared with.
package ccm

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

// Options describes one replica. The zero value runs multiccm as an admin.
type Options struct {
	// StockAWS runs the stock AWS CCM, with --cloud-provider=aws, instead.
	StockAWS bool
	// Program is the path of a build with other backends, to run in multiccm's place.
	Program string
	// User is the replica's name in the audit log: by default "multiccm", or
	// "stock-aws".
	User string
	// Restricted leaves the user with only the rights that RBAC grants it.
	Restricted bool
	// Via is the address of a relay to reach the API server through.
	Via string
	// Kubeconfig, if set, replaces User, Restricted and Via.
	Kubeconfig string
	// Port is the secure port, by default a free one.
	Port int
	// Args follow the harness's own flags, and so override them.
	Args []string
	// Env holds KEY=VALUE entries, such as a simulator's endpoint and credentials.
	Env []string
	// NoWait returns without waiting for /healthz, for a start that should fail.
	NoWait bool
}

// CCM is a running cloud-controller-manager.
type CCM struct {
	*process.Process
	// User is its name in the audit log, unless it was given a Kubeconfig.
	User string
	// URL is the base of its secure port.
	URL string

	admin, anonymous *http.Client
}

// Start starts a replica and waits until /healthz passes.
func Start(ctx context.Context, c *cluster.Cluster, opts Options) (*CCM, error) {
	ccm, command, err := prepare(c, opts)
	if err != nil {
		return nil, err
	}
	if ccm.Process, err = process.Start(command); err != nil {
		return nil, err
	}
	if !opts.NoWait {
		if err := ccm.waitFor(ctx, "/healthz"); err != nil {
			ccm.Close()
			return nil, err
		}
	}
	return ccm, nil
}

// StartForTest starts a replica that is killed when the test ends. Its output
// is logged if the test failed.
func StartForTest(t testing.TB, c *cluster.Cluster, opts Options) *CCM {
	t.Helper()
	ccm, err := Start(t.Context(), c, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ccm.Close)
	ccm.KillAtCleanup(t)
	return ccm
}

// Run runs multiccm to its end, as for a subcommand, and adds no flags. A
// non-zero exit is no error: see [process.Process.ExitCode].
func Run(ctx context.Context, args []string, env ...string) (*process.Process, error) {
	command, err := newCommand(Options{Args: args, Env: env})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	return process.Run(ctx, command)
}

func newCommand(opts Options) (process.Options, error) {
	// Go never uses a proxy for 127.0.0.1. A proxy that is not there therefore
	// stops exactly the calls that a missing endpoint would send to a real cloud.
	const deadEnd = "http://127.0.0.1:0"
	command := process.Options{
		Args: opts.Args,
		Env:  append([]string{"HTTP_PROXY=" + deadEnd, "HTTPS_PROXY=" + deadEnd, "OCI_METADATA_BASE_URL=" + deadEnd}, opts.Env...),
	}
	var err error
	if opts.StockAWS {
		command.Name, command.Path = cmp.Or(opts.User, "stock-aws"), "aws-cloud-controller-manager"
		command.Args = append([]string{"--cloud-provider=aws", "--webhook-secure-port=0"}, opts.Args...)
	} else {
		command.Name, command.Path = cmp.Or(opts.User, "multiccm"), opts.Program
		if command.Path == "" {
			command.Path, err = Binary()
		}
	}
	return command, err
}

func prepare(c *cluster.Cluster, opts Options) (*CCM, process.Options, error) {
	command, err := newCommand(opts)
	if err != nil {
		return nil, command, err
	}
	kubeconfig := opts.Kubeconfig
	if kubeconfig == "" {
		kubeconfig, err = c.Kubeconfig(cluster.User{Name: command.Name, Admin: !opts.Restricted, Via: opts.Via})
		if err != nil {
			return nil, command, err
		}
	}
	port := opts.Port
	if port == 0 {
		if port, err = process.FreePort(); err != nil {
			return nil, command, err
		}
	}
	certFile, keyFile := c.ServingCert() // Spares each start two RSA keys.
	command.Args = slices.Concat([]string{
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + certFile,
		"--tls-private-key-file=" + keyFile,
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
	}, command.Args)

	ccm := &CCM{User: command.Name, URL: "https://" + process.Addr(port)}
	if ccm.admin, err = rest.HTTPClientFor(c.Config); err == nil {
		ccm.anonymous, err = rest.HTTPClientFor(rest.AnonymousClientConfig(c.Config))
	}
	return ccm, command, err
}

// Close kills the replica. For a clean stop, call Stop first.
func (c *CCM) Close() { c.Kill() }

// WaitReady waits until /readyz passes. The stock CCM has no such path.
func (c *CCM) WaitReady(ctx context.Context) error { return c.waitFor(ctx, "/readyz") }

func (c *CCM) waitFor(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	return c.WaitUntil(ctx, func(ctx context.Context) error {
		_, err := c.fetch(ctx, c.anonymous, path)
		return err
	})
}

// Get requests a path on the secure port as a cluster admin.
func (c *CCM) Get(ctx context.Context, path string) (status int, body string, err error) {
	return c.get(ctx, c.admin, path)
}

// GetAnonymous requests a path without credentials, as a kubelet's probe does.
func (c *CCM) GetAnonymous(ctx context.Context, path string) (status int, body string, err error) {
	return c.get(ctx, c.anonymous, path)
}

func (c *CCM) fetch(ctx context.Context, client *http.Client, path string) (string, error) {
	status, body, err := c.get(ctx, client, path)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("GET %s: status %d: %s", path, status, body)
	}
	return body, err
}

func (c *CCM) get(ctx context.Context, client *http.Client, path string) (int, string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, http.NoBody)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body), err
}
