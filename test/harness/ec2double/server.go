// Package ec2double is a small, fast EC2 and STS in memory. It goes where moto
// cannot: thousands of instances, documented limits, throttling, late visibility,
// impaired zones, topology and refused credentials. It knows a caller by the
// access key, and does not check signatures.
package ec2double

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// Options configures a Server. The zero value is a perfect cloud in us-east-1.
type Options struct {
	Region string

	// Latency delays every answer.
	Latency time.Duration

	// Burst, if set, is the size of the token bucket of each account and EC2
	// action, and Refill its tokens a second. EC2's are 100 and 20.
	Burst  int
	Refill float64

	// PageSize, if set, cuts pages short, as EC2 may. With EmptyPages, an empty
	// page that carries a token comes before each one.
	PageSize   int
	EmptyPages bool

	// VisibleAfter is how long a new instance stays out of every answer, and
	// PurgeAfter, if set, how long a terminated one stays in.
	VisibleAfter, PurgeAfter time.Duration
}

// Server serves one region on 127.0.0.1. It is safe for concurrent use.
type Server struct {
	url  string
	http *http.Server

	mu       sync.Mutex
	options  Options
	accounts map[string]*Account
	keys     map[string]*Account
	roles    map[string]*Account
	zones    map[string]string
	impaired map[string]bool
	buckets  map[string]*rate.Limiter
	calls    map[string]int
	serial   uint32
}

// Start starts a Server with the zones a, b and c of its region, and no account.
func Start(options Options) (*Server, error) {
	options.Region = cmp.Or(options.Region, "us-east-1")
	s := &Server{
		options:  options,
		accounts: map[string]*Account{},
		keys:     map[string]*Account{},
		roles:    map[string]*Account{},
		zones:    map[string]string{},
		impaired: map[string]bool{},
		buckets:  map[string]*rate.Limiter{},
		calls:    map[string]int{},
	}
	for i, letter := range "abc" {
		s.zones[options.Region+string(letter)] = fmt.Sprintf("sim1-az%d", i+1)
	}
	var err error
	s.url, s.http, err = serve(s)
	return s, err
}

// StartForTest starts a Server that is closed when the test ends.
func StartForTest(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func serve(handler http.Handler) (string, *http.Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, fmt.Errorf("listen on loopback: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	return "http://" + listener.Addr().String(), server, nil
}

// URL returns the endpoint of both APIs.
func (s *Server) URL() string { return s.url }

// Close drops every connection.
func (s *Server) Close() { _ = s.http.Close() }

// Configure changes the options, all but the region, and refills the token buckets.
func (s *Server) Configure(edit func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	region := s.options.Region
	edit(&s.options)
	s.options.Region = region
	clear(s.buckets)
}

// AddZone adds a zone, such as a Local Zone.
func (s *Server) AddZone(name, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.zones[name] = id
}

// Impair fails each DescribeInstances that names an instance in the zone, or names none.
func (s *Server) Impair(zone string, impaired bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.impaired, zone)
	if impaired {
		s.impaired[zone] = true
	}
}

// Calls returns the number of requests by action, failed ones included.
func (s *Server) Calls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}

// ResetCalls sets the counts to zero.
func (s *Server) ResetCalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.calls)
}

var accessKeyInHeader = regexp.MustCompile(`Credential=([^/]+)/`)

// ServeHTTP answers one request of the query protocol.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	if err := r.ParseForm(); err != nil || r.Form.Get("Action") == "" {
		http.NotFound(w, r)
		return
	}
	var key string
	if match := accessKeyInHeader.FindStringSubmatch(r.Header.Get("Authorization")); match != nil {
		key = match[1]
	}
	status, body, latency := s.answer(key, r.Form)
	select {
	case <-time.After(latency):
	case <-r.Context().Done():
		return
	}
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
}

func (s *Server) answer(key string, form url.Values) (int, []byte, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	action := form.Get("Action")
	s.calls[action]++

	var doc document
	call, writeFault := s.callEC2, (*fault).asEC2
	if form.Get("Version") == stsVersion {
		call, writeFault = s.callSTS, (*fault).asSTS
	}
	var failure *fault
	doc.element(action+"Response", func() { failure = call(&doc, s.keys[key], action, form) })
	if failure != nil {
		return failure.status, writeFault(failure), s.options.Latency
	}
	return http.StatusOK, doc.Bytes(), s.options.Latency
}

func (s *Server) callEC2(doc *document, caller *Account, action string, form url.Values) *fault {
	switch {
	case caller == nil || caller.rejected:
		return &fault{http.StatusUnauthorized, "AuthFailure", "The access key is not valid."}
	case !s.takeToken(caller, action):
		return &fault{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case caller.denied[action]:
		return &fault{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation."}
	}
	q, failure := parseQuery(form)
	if failure != nil {
		return failure
	}
	doc.text("requestId", "00000000-0000-0000-0000-000000000000")
	switch action {
	case "DescribeInstances":
		return caller.describeInstances(doc, q)
	case "DescribeInstanceTopology":
		return caller.describeTopology(doc, q)
	case "DescribeNetworkInterfaces":
		return caller.describeInterfaces(doc, q)
	case "DescribeAvailabilityZones":
		s.describeZones(doc)
		return nil
	default:
		return badRequest("InvalidAction", "The double does not serve %s.", action)
	}
}

func (s *Server) takeToken(caller *Account, action string) bool {
	if s.options.Burst == 0 {
		return true
	}
	key := caller.Account + "/" + action
	if s.buckets[key] == nil {
		s.buckets[key] = rate.NewLimiter(rate.Limit(s.options.Refill), s.options.Burst)
	}
	return s.buckets[key].Allow()
}
