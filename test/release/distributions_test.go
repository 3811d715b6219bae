package release

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/process"
)

func distributions() []string {
	return []string{"kubeadm", "k3s", "rke2", "talos", "cluster-api", "openshift"}
}

func guide(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(root + "/docs/guides/distributions.md")
	must(t, err)
	return string(text)
}

func TestEachDistributionsValuesPassValidate(t *testing.T) {
	binary, err := ccm.Binary()
	must(t, err)
	for _, name := range distributions() {
		if !strings.Contains(guide(t), "examples/"+name+".yaml)") {
			t.Errorf("the guide does not link %s.yaml", name)
		}
		documents := render(t, "--values="+examples+name+".yaml")
		file := writeFile(t, decode[v1.Secret](t, documents, "Secret/"+fullName+".aws.config").Data["cloud.conf"])
		args := []string{"validate"}
		for _, arg := range decode[appsv1.Deployment](t, documents, "Deployment/"+fullName).Spec.Template.Spec.Containers[0].Args {
			args = append(args, strings.Replace(arg, "/etc/multiccm/aws/config/cloud.conf", file, 1))
		}
		if got := run(t, binary, args...); got != "Errors: 0. Warnings: 0.\n" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestThePodsTolerateTheTaintsOfANewClusterButNotThoseOfABadNode(t *testing.T) {
	tolerations := decode[appsv1.Deployment](t, render(t), "Deployment/"+fullName).Spec.Template.Spec.Tolerations
	for key, want := range map[string]bool{
		"node.cloudprovider.kubernetes.io/uninitialized": true,
		"node-role.kubernetes.io/etcd":                   true,
		"node.cilium.io/agent-not-ready":                 true,
		"node.cluster.x-k8s.io/uninitialized":            true,
		v1.TaintNodeUnschedulable:                        false,
		v1.TaintNodeUnreachable:                          false,
	} {
		for _, effect := range []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute} {
			taint := &v1.Taint{Key: key, Value: "true", Effect: effect}
			tolerates := func(toleration v1.Toleration) bool { return toleration.ToleratesTaint(klog.Background(), taint, false) }
			if got := slices.ContainsFunc(tolerations, tolerates); got != want {
				t.Errorf("%s is tolerated: %t", taint.ToString(), got)
			}
		}
	}
}

func TestTheOpenShiftRecipeGivesEachObjectAFile(t *testing.T) {
	rendered := run(t, "helm", templateArgs("--values="+examples+"openshift.yaml", "--set=openshift.createNamespace=true")...)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "rendered.yaml"), []byte(rendered), 0o600))
	must(t, os.Mkdir(filepath.Join(dir, "manifests"), 0o700))
	recipe := regexp.MustCompile(`(?m)^awk .*`).FindString(guide(t))
	_, err := process.Run(t.Context(), process.Options{Path: "sh", Args: []string{"-c", recipe}, Dir: dir})
	must(t, err)

	files, err := filepath.Glob(filepath.Join(dir, "manifests", "*"))
	must(t, err)
	kind := regexp.MustCompile(`(?m)^kind: (\w+)`)
	if objects := len(kind.FindAllString(rendered, -1)); len(files) != objects {
		t.Errorf("%d files for %d objects", len(files), objects)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		if kinds := kind.FindAllString(string(text), -1); len(kinds) != 1 || kinds[0] == "kind: Job" {
			t.Errorf("%s holds %q", filepath.Base(file), kinds)
		}
	}
}
