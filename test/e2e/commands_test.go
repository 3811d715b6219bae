package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/process"
)

// operator is the user of the read-only commands.
const operator = "inspecting-operator"

// command runs a subcommand as an admin. args win.
func (w *world) command(name string, args ...string) *process.Process {
	w.t.Helper()
	kubeconfig, err := w.Kubeconfig(cluster.User{Name: operator, Admin: true})
	w.must(err)
	run, err := ccm.Run(w.t.Context(), append([]string{name, "--kubeconfig=" + kubeconfig}, args...), w.env...)
	w.must(err)
	return run
}

// awaitOutput runs a subcommand until its text, with spaces squeezed, has all the parts.
func (w *world) awaitOutput(commandLine string, parts ...string) {
	w.t.Helper()
	words := strings.Fields(commandLine)
	w.eventually(fmt.Sprintf("%q prints %q", commandLine, parts), func(context.Context) error {
		if text := w.command(words[0], words[1:]...).Output(); !containsAll(strings.Join(strings.Fields(text), " "), parts...) {
			return fmt.Errorf("it prints:\n%s", text)
		}
		return nil
	})
}

// statusJSON spells out the names that scripts rely on.
type statusJSON struct {
	Shards []struct {
		Name    string         `json:"name"`
		Scopes  []string       `json:"scopes"`
		Holder  string         `json:"holder"`
		Acting  bool           `json:"acting"`
		Backend string         `json:"backend"`
		Nodes   map[string]int `json:"nodes"`
		Brake   bool           `json:"brake"`
	} `json:"shards"`
	Unowned []struct {
		Reason string   `json:"reason"`
		Nodes  []string `json:"nodes"`
	} `json:"unowned"`
}

func TestStatusAndExplainAgreeWithWhatTheControllersDid(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	replica := w.start("--not-found-grace=1h")
	healthy, stopped, dead := w.addNode(aws), w.addNode(aws), w.addNode(vsphere)
	lost := aws.Launch(ec2double.Instance{})
	missing := w.join(hostNode(lost.Host))
	w.awaitNode(missing, initializedBy("aws"))
	blocked := vsphere.launch()
	blocked.Annotations = map[string]string{"alpha.kubernetes.io/provided-node-ip": "192.0.2.1"}
	w.join(blocked.NodeSpec)
	w.join(cluster.NodeSpec{Name: "hollow", ProviderID: "kubemark://hollow", Uninitialized: true})
	w.join(cluster.NodeSpec{Name: "west", ProviderID: "aws:///us-west-2a/i-0123456789abcdef0"})
	w.join(cluster.NodeSpec{Name: "unseen", ProviderID: "aws:///us-east-1a/i-0123456789abcdef0"})
	w.join(cluster.NodeSpec{Name: "metal"})
	stopped.stop()
	dead.terminate()
	aws.Purge(lost.ID)
	w.setReady(false, stopped.Name, missing, dead.Name)

	w.awaitOutput("status", "aws aws/111111111111/us-east-1", "ago healthy 3 0 1 1 off", "ago healthy 1 1 0 0 off",
		"NotExternal 1 metal", "OtherProvider 1 hollow", "OutOfScope 1 west", "Unstamped 1 unseen")
	w.awaitOutput("status -o wide", "lifecycle,node,service")
	for format, decode := range map[string]func([]byte, *statusJSON) error{
		"json": func(text []byte, into *statusJSON) error { return json.Unmarshal(text, into) },
		"yaml": func(text []byte, into *statusJSON) error { return yaml.Unmarshal(text, into) },
	} {
		var status statusJSON
		w.must(decode([]byte(w.command("status", "-o", format).Stdout()), &status))
		want := fmt.Sprintf("{aws [aws/111111111111/us-east-1] %s true healthy map[missing:1 owned:3 stopped:1 waiting:0] false} {NotExternal [metal]}",
			*w.lease("multiccm-aws").Spec.HolderIdentity)
		if got := fmt.Sprint(status.Shards[0], status.Unowned[0]); got != want {
			t.Errorf("%s: got %s, want %s", format, got, want)
		}
	}

	w.awaitOutput("explain node/"+healthy.Name, "Owner: aws", "never deleted", "scope aws/111111111111/us-east-1", "vsphere OtherProvider")
	w.awaitOutput("explain no "+stopped.Name, "keeps the shutdown taint", "Once the machine is gone: Shard aws deletes")
	w.awaitOutput("explain node/"+missing, "missing for", "Shard aws deletes the Node at", "Warning MachineMissing")
	w.awaitOutput("explain node/"+blocked.Name, "Owner: vsphere", "InitializationBlocked", "--node-ip does not fit")
	w.awaitOutput("explain node/hollow", "Owner: <none>", "It stays tainted", "If stuck: Enable a shard")
	w.awaitOutput("explain node/unseen -o json", `"reason": "Unstamped"`, "looked for by aws")
	w.awaitOutput("explain node/"+dead.Name, "there is no Node", "its machine was terminated")

	w.must(replica.Stop())
	w.awaitOutput("status", "Shard aws has no holder", "<none>")
	w.awaitOutput("explain node/"+missing, "Nothing while shard aws has no holder")
	for _, write := range w.AuditForTest(t, cluster.AuditQuery{User: operator}) {
		t.Errorf("a read-only command wrote: %v", write)
	}
}

func TestExplainSaysWhoServesAService(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addBalancing("aws")
	w.start()
	aws.addNodes(1)
	w.serve(newService("served", 30010, nil))
	w.createServices(
		newService("invalid", 30020, nil, withUDP), newService("metallb", 30030, nil, withClass("metallb.io/default")),
		newService("typo", 30040, nil, withClass("multiccm.io/asw")), newService("external", 30050, settings{"type": "external"}))

	w.awaitOutput("explain service/served", "Owner: aws", "owner record aws", "keeps the load balancer in step", "EnsuredLoadBalancer")
	w.awaitOutput("explain svc/invalid -n default", "Owner: aws", "the shard is the default", "Warning SyncLoadBalancerFailed")
	w.awaitOutput("explain service/metallb", "Owner: <none>", "class names somebody else")
	w.awaitOutput("explain service/typo", "names shard asw, which does not exist")
	w.awaitOutput("explain service/external", "Owner: <none>", "asks for another controller")
	w.awaitOutput("explain service/invalid", "Problems: for", "aws SyncLoadBalancerFailed the Service cannot be served as it is written")
	w.awaitOutput("status", "aws 2 1 0 - -", "reports SyncLoadBalancerFailed (1 in all) for service/default/invalid",
		"OtherClass 1 default/metallb", "OtherShard 1 default/typo")
	w.awaitOutput("explain service/kubernetes", "wants no load balancer")
}

func TestStatusOf5000NodesCostsThreeRequestsPagingAside(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addEC2("aws", "us-east-1")
	replica := w.start()
	w.awaitPublished("aws", "multiccm.io/scopes", "us-east-1")
	w.must(replica.Stop())
	var joining errgroup.Group
	joining.SetLimit(16)
	for i := range 5000 {
		joining.Go(func() error {
			_, err := w.RegisterNode(t.Context(), cluster.NodeSpec{
				Name: fmt.Sprint("node-", i), ProviderID: fmt.Sprintf("aws:///us-east-1a/i-%017x", i),
				Labels: map[string]string{shardLabel: "aws"}, Annotations: map[string]string{scopeAnnotation: "aws/111111111111/us-east-1"},
			})
			return err
		})
	}
	w.must(joining.Wait())

	if text := w.command("status").Output(); !strings.Contains(text, " 5000 ") {
		t.Errorf("status prints:\n%s", text)
	}
	requests := w.AuditForTest(t, cluster.AuditQuery{User: operator, Reads: true})
	first := slices.DeleteFunc(slices.Clone(requests), func(e cluster.AuditEntry) bool { return strings.Contains(e.URI, "continue=") })
	if len(first) != 3 || len(requests) > 2+5000/500 {
		t.Errorf("got the requests %v, want one for Leases, one for Services, and one for each page of Nodes", requests)
	}
}

func TestACommandFailsWithOneLine(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	powerless, err := w.Kubeconfig(cluster.User{Name: "powerless"})
	w.must(err)
	closedPort, err := process.FreePort()
	w.must(err)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	defer silent.Close()

	for commandLine, want := range map[string]string{
		"status --kubeconfig=" + w.writeFile("empty", ""):     "no cluster is configured",
		"status --kubeconfig=/nonexistent":                    "/nonexistent",
		"status --context=other":                              `context "other" does not exist`,
		"status --server=https://" + process.Addr(closedPort): "cannot reach the cluster at " + process.Addr(closedPort),
		"doctor --server=https://" + silent.Addr().String():   "cannot reach the cluster",
		"status --kubeconfig=" + powerless:                    `User "powerless" cannot list resource "leases"`,
		"doctor --kubeconfig=" + powerless:                    "forbidden",
		"status -o table":                                     "use wide, json or yaml",
		"explain node/absent":                                 `there is no Node "absent"`,
		"explain service/absent -n shop":                      `there is no Service "absent" in the namespace shop`,
		"explain pod/web":                                     "expected node/NAME or service/NAME",
		"explain":                                             "expected node/NAME or service/NAME",
		"doctor --enabled-providers=hcloud":                   `unknown provider "hcloud"`,
	} {
		words := strings.Fields(commandLine)
		run := w.command(words[0], words[1:]...)
		if run.ExitCode() != 1 || run.Stdout() != "" || strings.Count(run.Stderr(), "\n") != 1 || !strings.Contains(run.Stderr(), want) {
			t.Errorf("%s: exit code %d with %q, want 1 with one line that says %q", commandLine, run.ExitCode(), run.Output(), want)
		}
	}
}

func TestTextFromTheClusterCannotReachTheTerminalAsEscapes(t *testing.T) {
	t.Parallel()
	const hostile = "\x1b[2J\u009b31m\u202e\r\x7f\tMARK"
	w := newWorld(t)
	w.addEC2("aws", "us-east-1")
	replica := w.start()
	w.awaitPublished("aws", "multiccm.io/scopes", "us-east-1")
	replica.Kill()
	lease, quoted := w.lease("multiccm-aws"), must(json.Marshal(hostile))
	lease.Spec.HolderIdentity = new(hostile)
	lease.Annotations["multiccm.io/health"] = fmt.Sprintf(`{"configError":%s}`, quoted)
	_, err := w.Client.CoordinationV1().Leases(lease.Namespace).Update(t.Context(), lease, metav1.UpdateOptions{})
	w.must(err)
	w.join(cluster.NodeSpec{Name: "hostile", ProviderID: "x://" + hostile})

	for _, command := range [][]string{{"status"}, {"doctor"}, {"explain", "node/hostile"}, {"explain", "node/" + hostile}} {
		for _, format := range []string{"", "wide", "json", "yaml"} {
			run := w.command(command[0], append(command[1:], "--output="+format)...)
			if text := run.Output(); !strings.Contains(text, "MARK") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q as %q prints %q", command, format, text)
			}
		}
	}
	var status statusJSON
	if w.must(json.Unmarshal([]byte(w.command("status", "-o=json").Stdout()), &status)); status.Shards[0].Holder != hostile {
		t.Errorf("JSON gives the holder as %q", status.Shards[0].Holder)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheBinaryIsAKubectlPluginWithCompletion(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.join(cluster.NodeSpec{Name: "metal"})
	for _, name := range []string{"kubectl-multiccm", "kubectl_complete-multiccm"} {
		w.must(os.Symlink(must(ccm.Binary()), filepath.Join(w.dir, name)))
	}
	env := []string{"PATH=" + w.dir, "HOME=" + w.dir, "KUBECONFIG=" + must(w.Kubeconfig(cluster.User{Name: operator, Admin: true}))}
	for commandLine, want := range map[string]string{
		"multiccm":                                  "kubectl multiccm",
		"multiccm explain node/metal":               "neither a providerID nor",
		"multiccm explain --help":                   "--context",
		"multiccm completion bash":                  "complete -o default",
		"__complete multiccm st":                    "status",
		"__complete multiccm explain node/m":        "node/metal",
		"__complete multiccm explain svc kube":      "kubernetes",
		"__complete multiccm status --context loca": "local",
	} {
		run := must(process.Run(t.Context(), process.Options{Path: "kubectl", Args: strings.Fields(commandLine), Env: env}))
		if run.ExitCode() != 0 || !strings.Contains(run.Stdout(), want) {
			t.Errorf("kubectl %s: exit code %d with %q, want %q", commandLine, run.ExitCode(), run.Output(), want)
		}
	}
}
