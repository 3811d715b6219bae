package cloud

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func TestClusterTags(t *testing.T) {
	cluster := Cluster{ID: "demo"}
	for _, test := range []struct {
		key, value    string
		tagged, owned bool
	}{
		{"kubernetes.io/cluster/demo", "owned", true, true},
		{"kubernetes.io/cluster/demo", "shared", true, false},
		{"kubernetes.io/cluster/demo", "", true, false},
		{"kubernetes.io/cluster/demo2", "owned", false, false},
		{"KubernetesCluster", "demo", true, true},
		{"KubernetesCluster", "other", false, false},
		{"Name", "demo", false, false},
	} {
		tags := []types.Tag{{Key: &test.key, Value: &test.value}}
		if tagged, owned := cluster.Tagged(tags), cluster.Owns(tags); tagged != test.tagged || owned != test.owned {
			t.Errorf("%s=%s: tagged %v and owned %v, want %v and %v", test.key, test.value, tagged, owned, test.tagged, test.owned)
		}
	}
}
