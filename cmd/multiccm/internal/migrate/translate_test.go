package migrate

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/workload"
	"github.com/multiccm/multiccm/providers"
)

func stockWith(container v1.Container, args ...string) workload.StockCCM {
	container.Image = "cloud-controller-manager"
	container.Args = append([]string{"--cloud-provider=acme", "--cloud-config=/etc/acme/cloud.conf"}, args...)
	return workload.StockCCMs([]workload.Workload{{Namespace: "ccm", Pod: v1.PodSpec{Containers: []v1.Container{container}}}})[0]
}

func takesAll(string) bool { return true }

func secretsOf(installation Installation) map[string]string {
	all := map[string]string{}
	for _, secret := range installation.Secrets {
		for key, value := range secret.Data {
			all[secret.Namespace+"/"+secret.Name+" "+key] = string(value)
		}
	}
	return all
}

func TestWhatMayBeSecretIsCopiedAndNotPrinted(t *testing.T) {
	mounts := []v1.VolumeMount{{MountPath: "/etc/acme"}, {MountPath: "/etc/ssl/ca.pem", SubPath: "ca"}}
	installation := Translate(stockWith(v1.Container{VolumeMounts: mounts}), providers.Type{}, Source{
		Config: []byte("password = hunter2"),
		Files:  map[string][]byte{"/etc/acme/cloud.conf": nil, "/etc/acme/keys/a": []byte("hunter2"), "/etc/ssl/ca.pem": []byte("hunter2")},
		Env: []Variable{
			{EnvVar: v1.EnvVar{Name: "REGION", Value: "north"}},
			{EnvVar: v1.EnvVar{Name: "API_TOKEN", Value: "hunter2"}},
			{EnvVar: v1.EnvVar{Name: "HTTPS_PROXY", Value: "http://ann:hunter2@proxy"}},
			{EnvVar: v1.EnvVar{Name: "LOGIN", Value: "hunter2"}, Stored: true},
		},
	}, takesAll)

	values, err := yaml.Marshal(installation.Values)
	if err != nil || strings.Contains(string(values), "hunter2") || !strings.Contains(string(values), "REGION: north") || !strings.Contains(string(values), "subPath: ca.pem") {
		t.Errorf("got %v and the values:\n%s", err, values)
	}
	want := map[string]string{
		"ccm/multiccm-acme-config cloud.conf": "password = hunter2",
		"ccm/multiccm-acme-env API_TOKEN":     "hunter2",
		"ccm/multiccm-acme-env HTTPS_PROXY":   "http://ann:hunter2@proxy",
		"ccm/multiccm-acme-env LOGIN":         "hunter2",
		"ccm/multiccm-acme-files-1 keys_a":    "hunter2",
		"ccm/multiccm-acme-files-2 ca.pem":    "hunter2",
	}
	if diff := cmp.Diff(want, secretsOf(installation)); diff != "" {
		t.Errorf("Secrets (-want +got):\n%s", diff)
	}
}

func TestTheFileNamesTheCopyOfItsSecret(t *testing.T) {
	named := map[types.NamespacedName]map[string][]byte{{Namespace: "other", Name: "login"}: {"key": []byte("value")}}
	for file, want := range map[string]string{
		"secretName: login\nuser: login":    "secretName: multiccm-acme-login\nuser: login",
		`Secret-Name = "login" ; a comment`: `Secret-Name = "multiccm-acme-login" ; a comment`,
		"secretName: login-2":               "secretName: login-2",
	} {
		installation := Translate(stockWith(v1.Container{}), providers.Type{}, Source{Config: []byte(file), NamedSecrets: named}, takesAll)
		secrets := secretsOf(installation)
		copied := secrets["other/multiccm-acme-login key"] == "value"
		if got := secrets["ccm/multiccm-acme-config cloud.conf"]; got != want || copied == (file == want) || copied == (len(installation.Notes) > 0) {
			t.Errorf("%q became %q, with the Secrets %v and the notes %q", file, got, secrets, installation.Notes)
		}
	}
}

func TestAStockCCMThatDoesNotElectStopsBeforeMulticcmIsInstalled(t *testing.T) {
	for flag, want := range map[string][]string{"--leader-elect": {"Install", "Stop", "Wait"}, "--leader-elect=false": {"Stop", "Install", "Wait"}} {
		var got []string
		for _, step := range (Migration{Stock: stockWith(v1.Container{}, flag)}).Forward(Installation{}, "values.yaml") {
			got = append(got, strings.Fields(step.Title)[0])
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %s, the steps are %q", flag, got)
		}
	}
}

func TestAzureKeepsItsLoadBalancersAndLosesItsNodeManager(t *testing.T) {
	pod := func(c v1.Container) v1.PodSpec { return v1.PodSpec{Containers: []v1.Container{c}} }
	stock := workload.StockCCMs([]workload.Workload{
		{Kind: workload.DaemonSet, Name: "manager", Pod: pod(v1.Container{Image: "azure-cloud-node-manager:v1"})},
		{Kind: workload.Deployment, Name: "ccm", Pod: pod(v1.Container{
			Image: "azure-cloud-controller-manager:v1", Command: []string{"cloud-controller-manager"},
			Args: []string{"--cloud-provider=azure", "--controllers=*,-cloud-node", "--allocate-node-cidrs=true", "--cluster-name=demo", "--leader-elect=true"},
		})},
	})[0]
	values := Translate(stock, providers.Type{NoLoadBalancers: true, StockSetsOutOfService: true}, Source{}, takesAll).Values
	shard := values.Providers["azure"]
	if !shard.OutOfServiceTaint || shard.StockCCM.Image != stock.Container.Image || !slices.Equal(shard.StockCCM.Args, []string{"--cluster-name=demo"}) {
		t.Errorf("the shard is %+v", shard)
	}
	if values.Args["controllers"][0] != "*" || values.Args["allocate-node-cidrs"][0] != "true" {
		t.Errorf("the flags are %v", values.Args)
	}
	steps := Migration{Stock: stock}.Forward(Installation{}, "values.yaml")
	if last := steps[len(steps)-1].Title; !strings.HasPrefix(last, "Stop cloud-node-manager, daemonset//manager") {
		t.Errorf("the last step is %q", last)
	}
}
