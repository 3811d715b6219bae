package shardstatus

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The literal is what clusters hold. It may be added to, never changed.
func TestStoredFormOfHealth(t *testing.T) {
	stored := map[string]string{
		"multiccm.io/health": `{"endpoints":{"one":{"state":"healthy"},"two":{"state":"rejected","message":"no"}},` +
			`"waitingForLease":"stock","configError":"bad","disabled":{"routes":"why"},"duties":{"controllers":["node","service"],` +
			`"nodeDeletion":true,"notFoundGrace":"2m0s","notFoundLimit":"20%","soleOwner":false}}`,
	}
	read, written := ReadHealth(stored), map[string]string{}
	read.Write(written)
	if diff := cmp.Diff(stored, written); diff != "" {
		t.Error(diff)
	}
	if read.Endpoints["two"].State != EndpointRejected || !read.ControllerConfig.Runs(ServiceController) {
		t.Errorf("read %+v", read)
	}
}

func FuzzReadHealth(f *testing.F) {
	f.Add(`{"endpoints":{"a":{"state":"healthy"}}}`)
	f.Add(`[]`)
	f.Fuzz(func(t *testing.T, text string) {
		first, second := map[string]string{}, map[string]string{}
		ReadHealth(map[string]string{healthAnnotation: text}).Write(first)
		ReadHealth(first).Write(second)
		if diff := cmp.Diff(first, second); diff != "" {
			t.Errorf("a second round trip changed it: %s", diff)
		}
	})
}
