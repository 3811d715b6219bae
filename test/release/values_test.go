package release

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/multiccm/multiccm/test/harness/golden"
	"github.com/multiccm/multiccm/test/harness/process"
)

const examples = chart + "/examples/"

func TestTheSnapshotOfAHybridInstallationIsCurrent(t *testing.T) {
	golden.Expect(t, "test/release/testdata/hybrid.yaml",
		run(t, "helm", "template", "multiccm", chart, "--namespace=kube-system", "--values="+examples+"hybrid.yaml"))
}

// exampleFlags returns helm's flags for each example of the chart in dir, by the example's name.
func exampleFlags(t *testing.T, dir string) map[string][]string {
	t.Helper()
	files, err := filepath.Glob(dir + "/examples/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %q and %v", files, err)
	}
	companions := map[string][]string{
		"release-per-shard.yaml": {"--set=providers.aws.enabled=true"},
	}
	for _, name := range distributions() {
		companions[name+".yaml"] = []string{"--values=" + dir + "/examples/hybrid.yaml"}
	}
	flags := map[string][]string{}
	for _, file := range files {
		name := filepath.Base(file)
		flags[name] = append([]string{"--values=" + file, "--kube-version=1.34.0"}, companions[name]...)
	}
	return flags
}

func TestEveryExamplePassesHelmLint(t *testing.T) {
	for _, flags := range exampleFlags(t, chart) {
		run(t, "helm", append([]string{"lint", "--strict", chart}, flags...)...)
		run(t, "helm", append([]string{"template", chart}, flags...)...) // lint passes over a template's own refusals.
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"providers: {aws: {enabled: false}}":                                                          "providers: no provider is enabled",
		"providers: {aws: {enable: true}}":                                                            "'enable'",
		"providers: {aws: {config: {Global: {Regoin: x}}}}":                                           "'Regoin'",
		"providers: {AWS_East: {}}":                                                                   "AWS_East",
		"providers: {aws: {credentials: {ambient: false}}}":                                           "providers.aws.credentials is missing",
		"providers: {aws: {config: {Global: {Region: x}}, rawConfig: x}}":                             "give only one of config",
		"providers: {vsphere: {credentials: {secretName: s}}}":                                        "providers.vsphere names no vCenter",
		"providers: {vsphere: {config: {global: {server: vc}}}}":                                      "providers.vsphere.credentials is missing",
		"providers: {aws-b: {soleOwner: true, credentials: {ambient: true}}}":                         "providers.aws-b.soleOwner",
		"providers: {aws-b: {rawConfig: x, credentials: {secretName: s}}}":                            "providers.aws-b.credentials.secretName would go unused",
		"providers: {static: {}}":                                                                     "providers.static lists no machines",
		"providers: {static: {config: {machines: [{name: a, adresses: []}]}}}":                        "'adresses'",
		"providers: {static: {config: {machines: [{name: a, bmc: {url: u, credentialsFile: key}}]}}}": "machines[0].bmc.credentialsFile names a key of a Secret",
		"providers: {acme: {credentials: {ambient: true}, stockCCM: {image: i, schemes: [acme]}}}":    "providers.acme.stockCCM.path is missing",
		"providers: {hcloud: {credentials: {ambient: true}, stockCCM: {image: i}}}":                   "providers.hcloud.stockCCM.schemes is missing",
		"providers: {oci: {credentials: {ambient: true}}}":                                            "providers.oci has no file",
		"providers: {oci: {config: {compartment: c}}}":                                                "providers.oci.credentials is missing",
		"providers: {oci: {config: {compartmnet: c}}}":                                                "'compartmnet'",
		"providers: {oci: {rawConfig: x, credentials: {secretName: s}}}":                              "providers.oci.credentials.secretName",
		"providers: {vsphere: {config: {loadBalancer: {size: tiny}}}}":                                "loadBalancer/size",
		"providers: {hcloud: {config: {token: x}}}":                                                   "give rawConfig or configFrom",
		"args: {enabled-providers: aws}":                                                              "args.enabled-providers: set providers instead",
		"args: {clustr-cidr: 10.0.0.0/8}":                                                             "args.clustr-cidr: multiccm has no such flag",
		"args: {not-found-grace: banana}":                                                             `args.not-found-grace is "banana": want a duration`,
		"args: {node-deletion: maybe}":                                                                `args.node-deletion is "maybe": want true or false`,
		"fullnameOverride: My_CCM":                                                                    "fullnameOverride",
		"args: {leader-elect: false}":                                                                 "Set replicas to 1",
		"env: {AWS_SECRET_ACCESS_KEY: s3cret}":                                                        "env.AWS_SECRET_ACCESS_KEY would show a credential",
		"guard: {enabled: true}":                                                                      "guard.stockCCMs is empty",
		"guard: {enabled: true, stockCCMs: {aws: {users: ['system:node:a']}}}":                        "guard.stockCCMs.aws.users",
	} {
		p, err := process.Run(t.Context(), process.Options{Path: "helm", Args: templateArgs("--values=" + writeFile(t, []byte(values)))})
		must(t, err)
		if p.ExitCode() == 0 || !strings.Contains(p.Stderr(), want) || strings.Contains(p.Output(), "s3cret") {
			t.Errorf("%s: exit code %d and %q, want a failure that says %q", values, p.ExitCode(), p.Stderr(), want)
		}
	}
}

func TestRightsFollowTheValues(t *testing.T) {
	const all = "delete nodes, patch nodes, patch nodes/status, patch services/status"
	for flags, want := range map[string]string{
		"replicas=2":                   all,
		"args.node-deletion=false":     strings.TrimPrefix(all, "delete nodes, "),
		`args.controllers=*\,-service`: "delete nodes, patch nodes, patch nodes/status",
		"args.controllers=cloud-node":  "patch nodes, patch nodes/status",
		"args.dry-run=true":            "",
	} {
		var writes []string
		for _, rule := range decode[rbacv1.ClusterRole](t, render(t, "--set="+flags), "ClusterRole/"+fullName+"."+namespace+":controllers").Rules {
			for _, resource := range slices.DeleteFunc(rule.Resources, func(r string) bool { return r == "events" }) {
				if verb := rule.Verbs[0]; verb == "patch" || verb == "delete" {
					writes = append(writes, verb+" "+resource)
				}
			}
		}
		slices.Sort(writes)
		if got := strings.Join(writes, ", "); got != want {
			t.Errorf("with %s the pods may %q, want %q", flags, got, want)
		}
	}
}

func TestAnAPIServerAddressReplacesTheServiceAndOpenShiftsFile(t *testing.T) {
	documents := render(t, "--set=apiServer.host=[fd00::1]", "--set=openshift.enabled=true")
	pod := decode[appsv1.Deployment](t, documents, "Deployment/"+fullName).Spec.Template.Spec
	want := []v1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "fd00::1"}, {Name: "KUBERNETES_SERVICE_PORT", Value: "6443"}}
	if diff := cmp.Diff(want, pod.Containers[0].Env); diff != "" {
		t.Error(diff)
	}
	if slices.ContainsFunc(pod.Volumes, func(v v1.Volume) bool { return v.HostPath != nil }) {
		t.Error("the host's directory is mounted all the same")
	}
}

func TestInstallTimeManifestsForOpenShiftBringTheirNamespace(t *testing.T) {
	documents := render(t, "--values="+examples+"openshift.yaml", "--set=openshift.createNamespace=true")
	labels := decode[v1.Namespace](t, documents, "Namespace/"+namespace).Labels
	if labels["openshift.io/run-level"] != "0" || labels["pod-security.kubernetes.io/enforce"] != "privileged" {
		t.Errorf("the Namespace has the labels %v", labels)
	}
}
