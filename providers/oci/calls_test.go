package oci

import (
	"errors"
	"strings"
	"testing"

	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/multiccm/multiccm/providers/providertest"
)

// The backend makes no write today. One that is added must stop at the write
// fence, even if it forgets to go through call.
func TestANewWriteStopsAtTheWriteFence(t *testing.T) {
	f := newFixture(t, 2)
	shard := providertest.NewOptions(t, writeFile(t, f.Config()))
	shard.RefuseWrites(errors.New("fenced"))
	s, err := shard.Open(Type()).(*backend).session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := s.checkAccess(t.Context()); err != nil {
		t.Fatalf("a read behind the closed fence: %v", err)
	}

	before := f.Proxy.Count()
	request := core.TerminateInstanceRequest{InstanceId: new("ocid1.instance.oc1.phx.a")}
	_, named := call(t.Context(), "TerminateInstance", s.compute.TerminateInstance, request)
	_, undeclared := s.compute.TerminateInstance(t.Context(), request)
	for _, err := range []error{named, undeclared} {
		if err == nil || !strings.Contains(err.Error(), "fenced") {
			t.Errorf("got %v, want the fence's error", err)
		}
	}
	if sent := f.Proxy.Count() - before; sent != 0 {
		t.Errorf("%d writes reached OCI", sent)
	}
}
