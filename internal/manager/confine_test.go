package manager

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/sharding"
)

func TestABackendsClientReadsAllNodesAndChangesOnlyItsShards(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Selector", "("+r.URL.Query().Get("labelSelector")+")")
	}))
	defer server.Close()
	relations := map[string]sharding.Relation{"own": sharding.Owned, "candidate": sharding.Candidate}
	client, err := rest.HTTPClientFor(confined(&rest.Config{}, "sky", func(name string) sharding.Relation { return relations[name] }))
	if err != nil {
		t.Fatal(err)
	}
	const refused, passed = "refused", "()"
	for _, tc := range []struct{ method, path, want string }{
		{"GET", "/api/v1/nodes?watch=true", passed},
		{"GET", "/api/v1/nodes/candidate", passed},
		{"GET", "/api/v1/nodes/foreign", passed},
		{"PATCH", "/api/v1/nodes/own/status", passed},
		{"PATCH", "/api/v1/nodes/candidate", refused},
		{"PUT", "/prefix/api/v1/nodes/foreign/status", refused},
		{"DELETE", "/api/v1/nodes/own", refused},
		{"DELETE", "/api/v1/nodes", refused},
		{"POST", "/api/v1/nodes", refused},
		{"POST", "/api/v1/namespaces/nodes/events", passed},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), tc.method, server.URL+tc.path, http.NoBody)
		got := refused
		if response, err := client.Do(request); err == nil {
			got = response.Header.Get("Selector")
			_ = response.Body.Close()
		}
		if got != tc.want {
			t.Errorf("%s %s: got %s, want %s", tc.method, tc.path, got, tc.want)
		}
	}
}
