package workload

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/internal/shardstatus"
)

func TestEveryWayToWriteACommandLine(t *testing.T) {
	want := Flags{{"cloud-provider", "aws"}, {"allow-untagged-cloud", "true"}, {"controllers", "*,-route"}, {"v", "2"}}
	for name, container := range map[string]v1.Container{
		"arguments": {Args: []string{"--cloud-provider=aws", "--allow-untagged-cloud", "--controllers=*,-route", "-v=2"}},
		"separate values": {
			Command: []string{"/bin/ccm", "--cloud-provider", "aws"}, Args: []string{"--allow-untagged-cloud", "--controllers", "*,-route", "--v", "2"},
		},
		"a script": {Command: []string{"/bin/bash", "-ec", "exec /bin/ccm \\\n --cloud-provider=aws --allow-untagged-cloud '--controllers=*,-route' -v=2"}},
	} {
		if diff := cmp.Diff(want, FlagsOf(container)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func stock(image string, args ...string) []StockCCM {
	return StockCCMs([]Workload{{Namespace: "ccm", Pod: v1.PodSpec{ServiceAccountName: "robot", Containers: []v1.Container{{Image: image, Args: args}}}}})
}

func TestOnlyAVendorsCCMCounts(t *testing.T) {
	for _, c := range []struct {
		image, provider string
		want            int
	}{
		{"cloud-controller-manager", "aws", 1},
		{"cloud-provider-vsphere/manager", "vsphere", 1},
		{"cluster-autoscaler", "aws", 0},
		{"cloud-controller-manager/multiccm", "aws", 0},
		{"cloud-controller-manager", "external", 0},
	} {
		if got := len(stock(c.image, "--cloud-provider="+c.provider)); got != c.want {
			t.Errorf("%+v: found %d", c, got)
		}
	}
}

func TestWhatTheFlagsOfAStockCCMSay(t *testing.T) {
	type facts struct {
		User                              string
		Elects, Lifecycle, Routes, Tagger bool
	}
	const own = "system:serviceaccount:ccm:robot"
	for flag, want := range map[string]facts{
		"--v=2":                                 {own, true, true, true, false},
		"--leader-elect=false":                  {own, false, true, true, false},
		"--configure-cloud-routes=false":        {own, true, true, false, false},
		"--controllers=*,-cloud-node-lifecycle": {own, true, false, true, false},
		"--controllers=tagging":                 {own, true, false, false, true},
		"--kubeconfig=/etc/ccm":                 {"", true, true, true, false},
		"--use-service-account-credentials":     {"system:serviceaccount:kube-system:node-controller", true, true, true, false},
	} {
		c := stock("cloud-controller-manager", "--cloud-provider=aws", flag)[0]
		got := facts{c.User(), c.Elects(), c.Runs(shardstatus.LifecycleController), c.Runs(shardstatus.RouteController), c.Runs(shardstatus.TaggingController)}
		if got != want {
			t.Errorf("with %s: got %+v, want %+v", flag, got, want)
		}
	}
}
