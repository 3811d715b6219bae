package e2e

import (
	"bytes"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func (w *world) expectCleanStop(replica *ccm.CCM) {
	w.t.Helper()
	w.must(replica.Stop())
	if code := replica.ExitCode(); code != 0 {
		w.t.Errorf("exit code %d after SIGTERM, want 0", code)
	}
}

// expectProbe requests a path without credentials, as a kubelet does.
func (w *world) expectProbe(replica *ccm.CCM, path string, want int) {
	w.t.Helper()
	status, body, err := replica.GetAnonymous(w.t.Context(), path)
	w.must(err)
	if status != want {
		w.t.Errorf("GET %s: status %d, want %d: %s", path, status, want, body)
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	run, err := ccm.Run(t.Context(), []string{"--version"})
	if err != nil {
		t.Fatal(err)
	}
	if run.ExitCode() != 0 || !regexp.MustCompile(`^multiccm \S+\n$`).MatchString(run.Stdout()) {
		t.Errorf("exit code %d with output %q, want 0 with the name and a version", run.ExitCode(), run.Output())
	}
}

// One use of text/template anywhere in the program would make the linker keep all methods.
func TestTheBinaryHasNoUnusedActionsOfAnSDK(t *testing.T) {
	t.Parallel()
	path, err := ccm.Binary()
	if err != nil {
		t.Fatal(err)
	}
	program := contentOf(t, filepath.Dir(path), filepath.Base(path))
	for action, want := range map[string]bool{"DescribeInstances": true, "RunInstances": false} {
		if has := bytes.Contains(program, []byte("service/ec2.(*Client)."+action)); has != want {
			t.Errorf("the binary has EC2's %s: %t, want %t", action, has, want)
		}
	}
}

func TestBadArgumentsStopTheStart(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ name, args, want string }{
		{"no provider", "", "--enabled-providers"},
		{"an unknown provider", "--enabled-providers=aws,vmware", `unknown provider "vmware"`},
		{"an unknown provider in the stock spelling", "--cloud-provider=hcloud", `unknown provider "hcloud"`},
		{"the paravirtual provider", "--cloud-provider=vsphere-paravirtual", "vsphere-paravirtual is not supported"},
		{"an unknown flag", "--enabled-providers=aws --not-found-graze=1m", "unknown flag: --not-found-graze"},
		{"both spellings", "--enabled-providers=aws --cloud-provider=aws", "not both"},
		{"a file for a shard that is not enabled", "--enabled-providers=aws --provider-config=vsphere=x", `--provider-config for "vsphere"`},
		{"a bad selector", "--enabled-providers=aws --node-selector=aws=((", `--node-selector for "aws"`},
		{"tagging without tags", "--enabled-providers=aws --controllers=*,tagging --resources=instance", "tagging needs --tags"},
		{"tagging of volumes", "--enabled-providers=aws --controllers=*,tagging --tags=a=b --resources=volume", `"volume" cannot be tagged`},
		{"tagging without AWS", "--enabled-providers=vsphere --controllers=*,tagging", "none of the enabled providers offers"},
		{"a bad limit", "--enabled-providers=aws --not-found-limit=many", "--not-found-limit"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			run, err := ccm.Run(t.Context(), strings.Fields(tc.args+" --kubeconfig=/nonexistent/kubeconfig"))
			if err != nil {
				t.Fatal(err)
			}
			if run.ExitCode() != 1 || !strings.Contains(run.Stderr(), tc.want) {
				t.Errorf("exit code %d with %q, want 1 with %q", run.ExitCode(), run.Stderr(), tc.want)
			}
		})
	}
}

func TestAStockManifestsArgumentsRunOneShard(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		provider, args string
		add            func(*world) cloud
		warnings       int
	}{
		{"vsphere", "--v=2", func(w *world) cloud { return w.addVCenter("vsphere") }, 0},
		{
			"aws",
			"--v=2 --cluster-name=demo --cluster-cidr=100.96.0.0/11 --allocate-node-cidrs=true --configure-cloud-routes=false " +
				"--leader-elect=true --controllers=*,-route --kube-api-qps=20 --concurrent-service-syncs=2 --logging-format=json " +
				"--use-service-account-credentials=true --allow-untagged-cloud",
			func(w *world) cloud { return w.addEC2("aws", "us-east-1") },
			1,
		},
	} {
		t.Run(tc.provider, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			c := tc.add(w)
			args := append(strings.Fields(tc.args), "--cloud-provider="+tc.provider, "--cloud-config="+w.configPath(tc.provider))
			replica := w.startWith(ccm.Options{Args: args})

			w.addNode(c)
			own, stock := w.holder("multiccm-"+tc.provider), w.holder("cloud-controller-manager")
			if own == "" || stock != own {
				t.Errorf("%q holds the shard's Lease and %q the stock one, want one holder of both", own, stock)
			}
			if lines := replica.Grep("have no effect"); len(lines) != tc.warnings {
				t.Errorf("got the warnings %q, want %d", lines, tc.warnings)
			}
		})
	}
}

func (w *world) holder(lease string) string {
	w.t.Helper()
	return ptr.Deref(w.lease(lease).Spec.HolderIdentity, "")
}

func TestProbesAreOpenAndMetricsNeedAuthorization(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws := w.addEC2("aws", "us-east-1")
	replica := w.start()
	w.addNode(aws)

	w.expectProbe(replica, "/healthz", http.StatusOK)
	w.expectProbe(replica, "/readyz", http.StatusOK)
	w.expectProbe(replica, "/metrics", http.StatusForbidden)

	config, err := w.ConfigFor(cluster.User{Name: "without-rights"})
	w.must(err)
	client, err := rest.HTTPClientFor(config)
	w.must(err)
	response, err := client.Get(replica.URL + "/metrics")
	w.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("a user without rights got status %d for /metrics, want 403", response.StatusCode)
	}

	w.awaitMetric(replica, "multiccm_shard_leading", "aws", 1)
	w.awaitMetric(replica, "multiccm_nodes", "aws", 1)
	w.awaitMetric(replica, "node_controller_initial_node_sync_delay_seconds_count", "aws", 1)
}

func TestSIGTERMReleasesLeasesAndLogsOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	aws, vsphere := w.addEC2("aws", "us-east-1"), w.addVCenter("vsphere")
	w.configure("vsphere", vcenter.ConfigWithZones(vsphere.Server))
	vm := vsphere.create(vcenter.VM{Zone: "zone-a"})
	replica := w.start()
	w.addNode(aws)
	w.awaitNode(w.join(vmNode(vm)), initializedBy("vsphere"))
	if open := vsphere.Sessions(); open != 2 {
		t.Errorf("%d vCenter sessions, want one for SOAP and one for REST", open)
	}

	w.expectCleanStop(replica)
	for _, lease := range []string{"multiccm-aws", "multiccm-vsphere"} {
		if holder := w.holder(lease); holder != "" {
			t.Errorf("Lease %s is still held by %s", lease, holder)
		}
	}
	if open := vsphere.Sessions(); open != 0 {
		t.Errorf("%d vCenter sessions are still open", open)
	}
}
