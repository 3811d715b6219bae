// Package oracles runs Azure's and GCE's own CCMs against the doubles: as children of
// multiccm, and beside it for comparison. They take long to build, so only make test-oracles runs it.
package oracles

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/internal/nodeinfo"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/process"
)

var enabled = flag.Bool("oracles", false, "run the tests, whose programs make test-oracles builds")

const (
	azureCCM         = "azure-cloud-controller-manager"
	azureNodeManager = "azure-cloud-node-manager"
	gceCCM           = "gce-cloud-controller-manager"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is one test's cluster.
type site struct {
	*cluster.Cluster
	t *testing.T
}

func newSite(t *testing.T) *site {
	t.Helper()
	if !*enabled {
		t.Skip("run make test-oracles")
	}
	return &site{Cluster: cluster.StartForTest(t, cluster.Options{}), t: t}
}

func (s *site) file(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// startWithChild starts multiccm with one shard, whose child is a vendor's CCM.
func (s *site) startWithChild(shard, config string, command, env []string, lines ...string) *ccm.CCM {
	s.t.Helper()
	command[0] = must(process.Find(command[0]))
	file := fmt.Sprintf("command: %s\n", must(json.Marshal(command)))
	return ccm.StartForTest(s.t, s.Cluster, ccm.Options{Env: env, Args: []string{
		"--enabled-providers=" + shard, "--provider-config=" + shard + "=" + s.file("cloud.conf", config),
		"--stock-ccm=" + shard + "=" + s.file("stock.yaml", file+strings.Join(lines, "\n")),
		"--node-monitor-period=1s", "--not-found-grace=2s", "--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=50s",
	}})
}

// join returns a Node once it is initialised.
func (s *site) join(spec cluster.NodeSpec) (node *v1.Node) {
	s.t.Helper()
	spec.Uninitialized = true
	must(s.RegisterNode(s.t.Context(), spec))
	cluster.Eventually(s.t, spec.Name+" is initialised", func(ctx context.Context) (err error) {
		if node, err = s.Node(ctx, spec.Name); err == nil && (nodeinfo.Uninitialized(node) || len(node.Status.Addresses) == 0) {
			err = fmt.Errorf("it has %+v", node.Spec)
		}
		return err
	})
	return node
}

// awaitGone waits until a read gives NotFound.
func (s *site) awaitGone(what string, read func(context.Context) error) {
	s.t.Helper()
	cluster.Eventually(s.t, what+" is gone", func(ctx context.Context) error {
		if err := read(ctx); !apierrors.IsNotFound(err) {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
}

// awaitCloud waits until the text of some of a cloud's resources has all the parts, and lacks those that begin with "!".
func (s *site) awaitCloud(read func() string, parts ...string) {
	s.t.Helper()
	cluster.Eventually(s.t, fmt.Sprintf("the cloud has %q", parts), func(ctx context.Context) error {
		text := read()
		for _, part := range parts {
			if wanted, absent := strings.CutPrefix(part, "!"); strings.Contains(text, wanted) == absent {
				return fmt.Errorf("it has %s\nand the Service has the Events %v", text, must(s.Events(ctx, "Service", "web")))
			}
		}
		return nil
	})
}

// serveChangeDelete takes a Service of the shard's class through its life. The Service's port is 8081, and then 8082.
// target and nextTarget are how the cloud names the Node that has joined, and the one that join adds.
func (s *site) serveChangeDelete(replica *ccm.CCM, shard string, read func() string, target, nextTarget string, join func()) {
	s.t.Helper()
	ctx, services := s.t.Context(), s.Client.CoreV1().Services(metav1.NamespaceDefault)
	service := must(services.Create(ctx, &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, LoadBalancerClass: new("multiccm.io/" + shard), Ports: []v1.ServicePort{{Name: "web", Port: 8081}}},
	}, metav1.CreateOptions{}))
	name := ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32]
	s.awaitCloud(read, name, "8081", target)
	cluster.Eventually(s.t, "the Service has an address", func(ctx context.Context) error {
		service = must(services.Get(ctx, "web", metav1.GetOptions{}))
		if ingress := service.Status.LoadBalancer.Ingress; len(ingress) == 0 || !strings.Contains(read(), ingress[0].IP) {
			return fmt.Errorf("it has %v, and the Events %v", ingress, must(s.Events(ctx, "Service", "web")))
		}
		return nil
	})

	join()
	s.awaitCloud(read, target, nextTarget)
	must(services.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"ports":[{"name":"web","port":8082}]}}`), metav1.PatchOptions{}))
	s.awaitCloud(read, "8082")

	if err := services.Delete(ctx, "web", metav1.DeleteOptions{}); err != nil {
		s.t.Fatal(err)
	}
	s.awaitGone("the Service", func(ctx context.Context) error {
		_, err := services.Get(ctx, "web", metav1.GetOptions{})
		return err
	})
	s.awaitCloud(read, "!"+name, "!"+service.Status.LoadBalancer.Ingress[0].IP+`"`)
	if lines := append(replica.Grep("StockCCMRefused"), replica.Grep("StockCCMExited")...); len(lines) > 0 {
		s.t.Errorf("the child had trouble:\n%s", strings.Join(lines, "\n"))
	}
}
