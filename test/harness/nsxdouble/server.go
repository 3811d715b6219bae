// Package nsxdouble is the part of NSX-T's Policy API that routes and load
// balancers need, in memory. It enforces logins and their lockout, the rate limit,
// paging, revisions, references between objects, the ban on deleted paths and late
// realisation.
//
// Fields and limits are those of VMware's Go SDK and API reference. The error codes
// are those that VMware's nsx-operator knows, but for those marked as assumed.
package nsxdouble

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// What a new Server has.
const (
	User     = "ccm"
	Password = "nsx-s3cret"

	// RefreshToken is exchanged for access tokens at VMCPath.
	RefreshToken = "vmc-s3cret"
	VMCPath      = "/csp/authorize"

	Gateway = "/infra/tier-1s/t1"

	// The IP pools "public" and "private" have these IDs. Their addresses are those
	// of 198.51.100.0/24 and 192.0.2.0/24.
	PublicPool  = "pool-1"
	PrivatePool = "pool-2"
)

const (
	basePath = "/policy/api/v1"

	// requestsPerSecond is what NSX allows a user by default.
	requestsPerSecond = 100
)

// Server is one NSX Manager. It is safe for concurrent use.
type Server struct {
	// Proxy is the way in, over TLS.
	Proxy *faultproxy.Proxy

	mu       sync.Mutex
	clock    clock.PassiveClock
	limiter  *rate.Limiter
	pageSize int
	account  account

	// These are keyed by path. addresses has those of the IP allocations.
	objects   map[string]Object
	deletedAt map[string]time.Time
	addresses map[string]string
	polls     map[string]int

	alarm string
	held  bool
}

// NewForTest starts a Server that is closed when the test ends.
func NewForTest(t testing.TB) *Server {
	t.Helper()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Proxy.Close)
	return s
}

// New starts a Server with a gateway, two IP pools and the profiles "tcp" and "udp".
// Closing its Proxy stops it.
func New() (s *Server, err error) {
	s = &Server{
		clock:     clock.RealClock{},
		limiter:   rate.NewLimiter(requestsPerSecond, requestsPerSecond),
		pageSize:  defaultPageSize,
		account:   account{password: Password, tokens: map[string]bool{}},
		objects:   map[string]Object{},
		deletedAt: map[string]time.Time{},
		addresses: map[string]string{},
		polls:     map[string]int{},
	}
	s.Put("/infra/domains/default", `{}`)
	s.Put(Gateway, `{}`)
	s.Put("/infra/ip-pools/"+PublicPool, `{"display_name":"public"}`)
	s.Put("/infra/ip-pools/"+PrivatePool, `{"display_name":"private"}`)
	s.Put("/infra/lb-app-profiles/fast-tcp", `{"display_name":"tcp","resource_type":"LBFastTcpProfile"}`)
	s.Put("/infra/lb-app-profiles/fast-udp", `{"display_name":"udp","resource_type":"LBFastUdpProfile"}`)
	s.Put("/infra/lb-app-profiles/http", `{"display_name":"tcp","resource_type":"LBHttpProfile"}`)
	s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: s, TLS: true})
	return s, err
}

// Config returns the sections of a vsphere.conf in YAML, with routes, load balancers and a class "internal".
func (s *Server) Config() string {
	return fmt.Sprintf("nsxt: {host: %q, user: %s, password: %s, insecureFlag: true}\n", s.Proxy.Addr(), User, Password) +
		"route: {routerPath: " + Gateway + "}\n" +
		"loadBalancer: {size: SMALL, tier1GatewayPath: " + Gateway + ", ipPoolName: public, tcpAppProfileName: tcp, udpAppProfileName: udp}\n" +
		"loadBalancerClass: {internal: {ipPoolId: " + PrivatePool + "}}\n"
}

// Writes returns "METHOD PATH" of each call that could have changed something, since the proxy was last reset.
func (s *Server) Writes() (writes []string) {
	for _, call := range s.Proxy.Calls() {
		if call.Method != http.MethodGet && call.Path != VMCPath {
			writes = append(writes, call.Method+" "+strings.TrimPrefix(call.Path, basePath))
		}
	}
	return writes
}

// SetClock replaces the clock of timestamps, of the lockout and of the ban on deleted paths.
func (s *Server) SetClock(c clock.PassiveClock) { s.locked(func() { s.clock = c }) }

// SetRateLimit replaces the number of requests a second beyond which the answer is 429.
func (s *Server) SetRateLimit(limit rate.Limit, burst int) {
	s.locked(func() { s.limiter = rate.NewLimiter(limit, burst) })
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

type refusal struct {
	status  int
	Code    int    `json:"error_code"`
	Message string `json:"error_message"`
}

func refuse(status, code int, format string, args ...any) *refusal {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

// ServeHTTP accepts any client certificate that its listener has verified.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	body, refused := s.answer(r)
	if refused != nil {
		w.WriteHeader(refused.status)
		body = encode(refused)
	}
	_, _ = w.Write(body) // A client that has left needs no answer.
}

func (s *Server) answer(r *http.Request) (json.RawMessage, *refusal) {
	if r.URL.Path == VMCPath {
		return s.account.issueToken(r.PostFormValue("refresh_token"))
	}
	if !s.account.admits(r, s.clock.Now()) {
		return nil, refuse(http.StatusForbidden, 403, "Wrong credentials, or a locked account.")
	}
	if !s.limiter.Allow() {
		return nil, refuse(http.StatusTooManyRequests, 102, "The client has exceeded its request rate.")
	}

	path := strings.TrimPrefix(r.URL.Path, basePath)
	switch r.Method {
	case http.MethodGet:
		return s.read(path, r.URL.Query())
	case http.MethodDelete:
		return nil, s.remove(path)
	}
	var o Object
	if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &o) != nil {
		return nil, refuse(http.StatusBadRequest, 220, "The body is no JSON object.")
	}
	if refused := validate(path, o); refused != nil {
		return nil, refused
	}
	if refused := s.write(path, o, r.Method == http.MethodPut); refused != nil || r.Method == http.MethodPatch {
		return nil, refused
	}
	return encode(s.objects[path]), nil
}

func encode[T any](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
