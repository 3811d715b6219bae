package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestValidateReportsEveryErrorInOneRunWithNoCluster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := func(name, content string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	validate := func(args ...string) (string, int) {
		run := must(ccm.Run(t.Context(), append([]string{"validate"}, args...)))
		return run.Output(), run.ExitCode()
	}

	const secret = "global: {server: vc.example.com, secretName: login, secretNamespace: kube-system"
	output, code := validate("--enabled-providers=aws,vsphere,oci,vmware", "--clustr-cidr=10.0.0.0/8", "--not-found-grace=banana",
		"--cluster-cidr=10.0.0.0", "--node-selector=aws=((", "--provider-config=oci="+dir+"/absent",
		"--provider-config=aws="+file("aws", "[Global]\nRegion = us-east-1\nNodeIPFamilies = ipv5\nRoleARN = hunter2\n"),
		"--provider-config=vsphere="+file("bad", secret+", thumbprint: zz}"))
	for _, want := range []string{
		"--clustr-cidr", `"banana"`, `unknown provider "vmware"`, "--cluster-cidr", "--node-selector",
		"NodeIPFamilies", "RoleARN", "thumbprint", "absent", "Errors: 9.",
	} {
		if !strings.Contains(output, want) || strings.Contains(output, "hunter2") || code != 1 {
			t.Errorf("exit code %d, want 1 with %q and no value of a file:\n%s", code, want, output)
		}
	}

	output, code = validate("--enabled-providers=vsphere", "--provider-config=vsphere="+file("good", secret+", prot: 1}"))
	if code != 0 || !containsAll(output, "kube-system/login is checked only with --connect", `did you mean "port"`, "Errors: 0. Warnings: 2.") {
		t.Errorf("exit code %d for a file that is valid:\n%s", code, output)
	}
}

func TestRefusedCredentialsFailValidateAndReadiness(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	vsphere := w.addVCenter("vsphere")
	good := vcenter.Config(vsphere.Server)
	args := w.options("--connect").Args
	if run := w.command("validate", args...); run.ExitCode() != 0 {
		t.Errorf("with the right password:\n%s", run.Output())
	}

	w.configure("vsphere", strings.Replace(good, vcenter.Password, "hunter2", 1))
	if run := w.command("validate", args...); run.ExitCode() != 1 || !strings.Contains(run.Stdout(), "is rejected") || strings.Contains(run.Output(), "hunter2") {
		t.Errorf("with a wrong password, it exits with %d:\n%s", run.ExitCode(), run.Output())
	}
	replica := w.start()
	w.awaitEvent("Lease", "multiccm-vsphere", "CredentialsRejected")
	w.expectProbe(replica, "/readyz", http.StatusInternalServerError)

	w.configure("vsphere", good)
	w.must(replica.WaitReady(t.Context()))
}
