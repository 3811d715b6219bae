package shapes

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multiccm/multiccm/providers"
)

func TestEveryShapeCanBeANodeOfOneCluster(t *testing.T) {
	seen := map[string]bool{}
	for _, shape := range All() {
		if faults := validation.IsDNS1123Label(shape.Name); len(faults) > 0 || seen[shape.Name] {
			t.Errorf("name %q is taken or invalid: %v", shape.Name, faults)
		}
		seen[shape.Name] = true
		if scheme, _ := providers.SplitID(shape.ProviderID); scheme != "" && scheme != shape.Scheme {
			t.Errorf("%q is listed under the scheme %q", shape.ProviderID, shape.Scheme)
		}
	}
}
