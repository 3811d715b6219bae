// Package ocidouble is the part of OCI's Core Services API that nodes need, in
// memory, with instance metadata and both token services. It verifies request
// signatures, pages every listing, and has one 404 for absence and for missing rights.
package ocidouble

import (
	"cmp"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// What a Server has.
const (
	Region      = "us-phoenix-1"
	Tenancy     = "ocid1.tenancy.oc1..demo"
	Compartment = "ocid1.compartment.oc1..cluster"
	VCN         = "ocid1.vcn.oc1.phx.cluster"
	Scope       = "oci/" + Tenancy + "/" + Region
)

// Server is one region of one tenancy. It is safe for concurrent use.
type Server struct {
	// Proxy is the way in.
	Proxy *faultproxy.Proxy

	mu        sync.Mutex
	instances []*Instance
	keys      map[string]*rsa.PublicKey // by keyId
	pageSize  int
	blind     bool
	calls     map[string]int
}

// NewForTest starts a Server whose pages hold up to pageSize items.
func NewForTest(t testing.TB, pageSize int) *Server {
	t.Helper()
	s := &Server{pageSize: pageSize, keys: map[string]*rsa.PublicKey{apiKeyID: &Key().PublicKey}, calls: map[string]int{}}
	mux := http.NewServeMux()
	s.serveLogins(mux)
	for _, route := range []struct {
		operation, path string
		handle          http.HandlerFunc
	}{
		{"ListInstances", "instances", s.listInstances}, {"GetInstance", "instances/{id}", s.getInstance},
		{"ListVnicAttachments", "vnicAttachments", s.listAttachments}, {"GetVnic", "vnics/{id}", s.getVNIC},
		{"GetSubnet", "subnets/{id}", getSubnet}, {"ListPrivateIps", "privateIps", s.listPrivateIPs},
	} {
		mux.HandleFunc("GET /20160918/"+route.path, s.authorized(route.operation, route.handle))
	}
	s.Proxy = faultproxy.NewForTest(t, faultproxy.Options{Handler: mux})
	return s
}

// Config returns a cloud-provider.yaml with the user's API key.
func (s *Server) Config() string {
	return s.ConfigWithoutLogin() + fmt.Sprintf("auth:\n  region: %s\n  tenancy: %s\n  user: %s\n  fingerprint: %q\n  key: |\n    %s\n",
		Region, Tenancy, user, fingerprint, strings.ReplaceAll(strings.TrimSpace(KeyPEM()), "\n", "\n    "))
}

// ConfigWithoutLogin returns the rest of Config.
func (s *Server) ConfigWithoutLogin() string {
	return fmt.Sprintf("compartment: %s\nvcn: %s\nendpoint: %s\nrateLimiter: {disableRateLimiter: true}\n", Compartment, VCN, s.Proxy.URL())
}

// Blind takes every right from the callers, or gives it back.
func (s *Server) Blind(blind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blind = blind
}

// TakeCalls returns the number of API requests by operation since the last time.
func (s *Server) TakeCalls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = map[string]int{}
	return calls
}

func (s *Server) authorized(operation string, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[operation]++
		switch {
		case !s.signed(r):
			refuse(w, http.StatusUnauthorized, "NotAuthenticated")
		case s.blind:
			hide(w)
		default:
			handle(w, r)
		}
	}
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has left needs no answer.
}

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, map[string]string{"code": code, "message": "The double refuses this."})
}

func hide(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "NotAuthorizedOrNotFound") }

// page answers with one page of a listing that needs the query parameter.
func page[T any](s *Server, w http.ResponseWriter, r *http.Request, needed string, items []T) {
	query := r.URL.Query()
	limit, limitErr := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	start, startErr := strconv.Atoi(cmp.Or(query.Get("page"), "0"))
	if limitErr != nil || startErr != nil || limit < 1 || limit > 1000 || start > len(items) || query.Get(needed) == "" {
		refuse(w, http.StatusBadRequest, "InvalidParameter")
		return
	}
	end := min(start+min(limit, s.pageSize), len(items))
	if end < len(items) {
		w.Header().Set("opc-next-page", strconv.Itoa(end))
	}
	reply(w, http.StatusOK, slices.Insert([]T{}, 0, items[start:end]...))
}
