package release

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestAParentChartCanTurnItOnAndOff(t *testing.T) {
	parent := t.TempDir()
	must(t, os.CopyFS(filepath.Join(parent, "charts", "multiccm"), os.DirFS(chart)))
	definition := "apiVersion: v2\nname: platform\nversion: 1.0.0\ndependencies: [{name: multiccm, version: '*', condition: multiccm.enabled}]\n"
	must(t, os.WriteFile(filepath.Join(parent, "Chart.yaml"), []byte(definition), 0o600))
	for enabled, want := range map[string]bool{"true": true, "false": false} {
		output := run(t, "helm", "template", "platform", parent, "--set=multiccm.enabled="+enabled, "--set=multiccm.providers.aws.credentials.ambient=true")
		if got := strings.Contains(output, "kind: Deployment"); got != want {
			t.Errorf("with enabled=%s, it is rendered: %t", enabled, got)
		}
	}
	everything := []string{"--set=enabled=false", withMonitor, "--is-upgrade", "--set=openshift.createNamespace=true", "--set=guard.enabled=true"}
	if output := strings.TrimSpace(run(t, "helm", templateArgs(everything...)...)); output != "" {
		t.Errorf("without a parent, enabled=false renders:\n%s", output)
	}
}

func TestNamesLabelsAndDNSFollowTheValues(t *testing.T) {
	documents := render(t, withMonitor, withRules, "--is-upgrade", "--set=fullnameOverride=ccm", "--set=serviceAccount.name=robot",
		"--set=commonLabels.team=blue", `--set=commonLabels.app\.kubernetes\.io/name=other`, "--set=dnsPolicy=ClusterFirstWithHostNet")
	for key := range documents {
		object := decode[metav1.PartialObjectMetadata](t, documents, key)
		if object.Labels["team"] != "blue" || !strings.HasPrefix(object.Name, "ccm") && key != "ServiceAccount/robot" {
			t.Errorf("%s has the labels %v", key, object.Labels)
		}
	}
	deployment := decode[appsv1.Deployment](t, documents, "Deployment/ccm").Spec
	expectSelects(t, deployment.Selector.MatchLabels, deployment.Template.Labels)
	subject := decode[rbacv1.ClusterRoleBinding](t, documents, "ClusterRoleBinding/ccm."+namespace+":controllers").Subjects[0]
	if pod := deployment.Template.Spec; pod.ServiceAccountName != "robot" || subject.Name != "robot" || pod.DNSPolicy != v1.DNSClusterFirstWithHostNet {
		t.Errorf("the pods run as %s with DNS policy %s, and the rights go to %s", pod.ServiceAccountName, pod.DNSPolicy, subject.Name)
	}
}

func TestRolesAndTheServiceAccountCanBeLeftToTheOperator(t *testing.T) {
	documents := render(t, "--is-upgrade", "--set=rbac.create=false", "--set=serviceAccount.create=false")
	for _, key := range slices.Sorted(maps.Keys(documents)) {
		if strings.Contains(key, "Role") || strings.HasPrefix(key, "ServiceAccount/") {
			t.Errorf("%s is rendered", key)
		}
	}
}

func TestTheCheckBeforeAnUpgradeHasTheNewFileAndIsNoReplica(t *testing.T) {
	documents := render(t, "--is-upgrade")
	deployment := decode[appsv1.Deployment](t, documents, "Deployment/"+fullName).Spec
	pod := decode[batchv1.Job](t, documents, "Job/"+fullName+"-check").Spec.Template
	want := append([]string{"validate", "--connect=true"}, deployment.Template.Spec.Containers[0].Args...)
	if got := pod.Spec.Containers[0].Args; !slices.Equal(got, want) {
		t.Errorf("the arguments are %q, want %q", got, want)
	}
	if labels.SelectorFromSet(deployment.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) {
		t.Errorf("the Deployment selects the Job's pod: %v", pod.Labels)
	}
	file := decode[v1.Secret](t, documents, "Secret/"+pod.Spec.Volumes[0].Secret.SecretName)
	if file.Annotations["helm.sh/hook"] != "pre-upgrade" || !strings.Contains(string(file.Data["cloud.conf"]), "us-east-1") {
		t.Errorf("the Job mounts %v", file.ObjectMeta)
	}
	if render(t, "--is-upgrade", "--set=hooks.preUpgrade=false")["Job/"+fullName+"-check"] != nil {
		t.Error("hooks.preUpgrade=false has no effect")
	}
}
