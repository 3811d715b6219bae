package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// world is one test's cluster, and the shards that multiccm will run in it. Its
// methods fail the test on an error.
type world struct {
	*cluster.Cluster
	t   *testing.T
	dir string

	// shardArgs and env grow with each cloud that is added.
	shardArgs, env []string
}

// newWorld must follow t.Parallel, or the test would hold a cluster while it is paused.
func newWorld(t *testing.T) *world {
	t.Helper()
	return &world{Cluster: clusters.Get(t), t: t, dir: t.TempDir()}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) eventually(what string, check func(context.Context) error) {
	w.t.Helper()
	cluster.Eventually(w.t, what, check)
}

// writeFile replaces a file in one step, as a kubelet does, and returns its path.
func (w *world) writeFile(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	w.must(os.WriteFile(path+".new", []byte(content), 0o600))
	w.must(os.Rename(path+".new", path))
	return path
}

// configPath returns where a shard's file is, or would be.
func (w *world) configPath(shard string) string { return filepath.Join(w.dir, shard+".conf") }

// configure writes a shard's file. A running replica reloads it.
func (w *world) configure(shard, config string) {
	w.t.Helper()
	w.writeFile(filepath.Base(w.configPath(shard)), config)
}

// enable adds a shard to the replicas started from now on.
func (w *world) enable(shard string) {
	w.shardArgs = append(w.shardArgs, "--enabled-providers="+shard, "--provider-config="+shard+"="+w.configPath(shard))
}

// options returns how to run the enabled shards. Lookups and the grace are
// short, and Leases are so long that a loaded machine ends no term. args win.
func (w *world) options(args ...string) ccm.Options {
	timings := []string{
		"--node-monitor-period=250ms", "--not-found-grace=2s",
		"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s",
	}
	return ccm.Options{Args: slices.Concat(timings, w.shardArgs, args), Env: slices.Clone(w.env)}
}

// start starts a replica with the enabled shards.
func (w *world) start(args ...string) *ccm.CCM {
	w.t.Helper()
	return w.startWith(w.options(args...))
}

func (w *world) startWith(options ccm.Options) *ccm.CCM {
	w.t.Helper()
	return ccm.StartForTest(w.t, w.Cluster, options)
}

// restart stops a replica cleanly and starts another.
func (w *world) restart(replica *ccm.CCM, args ...string) *ccm.CCM {
	w.t.Helper()
	w.must(replica.Stop())
	return w.start(args...)
}

func (w *world) lease(name string) *coordinationv1.Lease {
	w.t.Helper()
	lease, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(w.t.Context(), name, metav1.GetOptions{})
	w.must(err)
	return lease
}
