// Package ocidouble is the part of OCI's Core Services API that Nodes need, in
// memory, with instance metadata and both token services.
//
// Like OCI, it verifies signatures and their date, refuses malformed OCIDs, foreign
// page tokens, stale ETags and unknown tag namespaces, and has one 404 for absence and
// for missing rights. Its listings are paged, and a page may be empty. On request it
// throttles, and lags behind a launch.
package ocidouble

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/time/rate"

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

	handler http.Handler

	mu         sync.Mutex
	instances  []*Instance
	keys       map[string]*rsa.PublicKey // by keyId
	host       RegionInfo
	pageSize   int
	fullPages  bool
	pageTokens map[string]pagePosition
	blind      bool
	limiter    *rate.Limiter
	calls      map[string]int
}

// NewForTest starts a Server that is closed when the test ends.
func NewForTest(t testing.TB, pageSize int) *Server {
	t.Helper()
	s, err := New(pageSize)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Proxy.Close)
	return s
}

// New starts a Server whose pages hold up to pageSize items. Closing its Proxy stops it.
func New(pageSize int) (s *Server, err error) {
	s = &Server{
		keys:       map[string]*rsa.PublicKey{apiKeyID: &Key().PublicKey},
		host:       RegionInfo{Name: Region, Key: "PHX", Realm: "oc1", Domain: "oraclecloud.com"},
		pageSize:   pageSize,
		pageTokens: map[string]pagePosition{},
		limiter:    rate.NewLimiter(rate.Inf, 0),
		calls:      map[string]int{},
	}
	mux := http.NewServeMux()
	s.serveLogins(mux)
	for _, route := range []struct {
		operation, method, path string
		handle                  http.HandlerFunc
	}{
		{"ListInstances", "GET", "instances", s.listInstances},
		{"GetInstance", "GET", "instances/{id}", s.getInstance},
		{"UpdateInstance", "PUT", "instances/{id}", s.updateInstance},
		{"ListVnicAttachments", "GET", "vnicAttachments", s.listAttachments},
		{"GetVnic", "GET", "vnics/{id}", s.getVNIC},
		{"GetSubnet", "GET", "subnets/{id}", s.getSubnet},
		{"ListPrivateIps", "GET", "privateIps", s.listPrivateIPs},
		{"ListIpv6s", "GET", "ipv6", s.listIPv6s},
	} {
		mux.HandleFunc(route.method+" /20160918/"+route.path, s.checked(route.operation, route.handle))
	}
	s.handler = mux
	s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: mux})
	return s, err
}

// NewTLSProxy returns a second way in, whose certificate no system trusts.
func (s *Server) NewTLSProxy(t testing.TB) *faultproxy.Proxy {
	return faultproxy.NewForTest(t, faultproxy.Options{Handler: s.handler, TLS: true})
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

// Throttle answers the API requests beyond a token bucket with 429 TooManyRequests.
// TakeCalls counts those as "throttled".
func (s *Server) Throttle(perSecond float64, burst int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
}

// TakeCalls returns the number of API requests by operation since the last time.
func (s *Server) TakeCalls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = map[string]int{}
	return calls
}

// checked makes the checks that every operation of the API shares.
func (s *Server) checked(operation string, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.calls[operation]++
		switch {
		case !s.signed(r, "host"):
			refuse(w, http.StatusUnauthorized, "NotAuthenticated")
		case !s.limiter.Allow():
			s.calls["throttled"]++
			refuse(w, http.StatusTooManyRequests, "TooManyRequests")
		case !validOCIDs(r):
			refuse(w, http.StatusBadRequest, "InvalidParameter")
		case s.blind || !s.knowsCompartment(r.URL.Query().Get("compartmentId")):
			hide(w)
		default:
			handle(w, r)
		}
	}
}

var ocidForm = regexp.MustCompile(`^ocid1\.[a-z]+\.[A-Za-z0-9]+\.[A-Za-z0-9.-]*\.[A-Za-z0-9]+$`)

func validOCIDs(r *http.Request) bool {
	for name, values := range r.URL.Query() {
		if strings.HasSuffix(name, "Id") && !ocidForm.MatchString(values[0]) {
			return false
		}
	}
	return r.PathValue("id") == "" || ocidForm.MatchString(r.PathValue("id"))
}

func (s *Server) knowsCompartment(id string) bool {
	for _, in := range s.instances {
		if in.Compartment == id {
			return true
		}
	}
	return id == "" || id == Compartment || id == Tenancy
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("opc-request-id", rand.Text())
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has left needs no answer.
}

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, map[string]string{"code": code, "message": "The double refuses this."})
}

func hide(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "NotAuthorizedOrNotFound") }
