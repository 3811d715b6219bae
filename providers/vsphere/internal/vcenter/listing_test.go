package vcenter

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/providers/internal/smbios"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
	sim "github.com/multiccm/multiccm/test/harness/vcenter"
)

func TestSearchesThatArriveDuringAListingShareTheNextOne(t *testing.T) {
	const list = "RetrievePropertiesEx"
	server := sim.NewForTest(t)
	client := newClient(t, server, providertest.NewOptions(t, "").Options)
	var session *Session
	err := client.Do(t.Context(), func(s *Session) error {
		session = s
		_, err := s.searchByListing(t.Context(), nil) // This makes the index current.
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	// The held listing has been read, so it lacks the VMs that are made next.
	server.Proxy.ResetCalls()
	answered := make(chan struct{})
	held := server.Proxy.Add(faultproxy.Rule{Operation: list, Count: 1, Fault: faultproxy.HangAfter()})
	server.Proxy.Add(faultproxy.Rule{Operation: list, Count: 1, Fault: faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		close(answered)
		return body
	})})
	var searches sync.WaitGroup
	searches.Go(func() { _, _ = session.searchByListing(t.Context(), nil) })
	<-answered
	vms, err := server.CreateVMs(make([]sim.VM, 3)...)
	if err != nil {
		t.Fatal(err)
	}
	for _, vm := range vms {
		searches.Go(func() {
			key := SearchKey{UUID: smbios.ParseUUID(vm.UUID).Canonical()}
			found, err := session.searchByListing(t.Context(), []SearchKey{key})
			if err != nil || !found.Fresh || !slices.Equal(found.Candidates[key], []string{vm.Ref}) {
				t.Errorf("the search for %s got %+v, %v", vm.Ref, found, err)
			}
		})
	}
	err = wait.PollUntilContextTimeout(t.Context(), time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		session.listings.mu.Lock()
		defer session.listings.mu.Unlock()
		return session.listings.next != nil && len(session.listings.next.keys) == len(vms), nil
	})
	if err != nil {
		t.Errorf("waiting until all searches have joined the next listing: %v", err)
	}
	held.Remove()
	searches.Wait()

	if got := server.Proxy.Count(list); got != 2 {
		t.Errorf("four searches made %d listings, want 2", got)
	}
}
