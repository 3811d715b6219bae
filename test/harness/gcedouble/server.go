// Package gcedouble is Compute Engine's API in memory, with a metadata server and a token endpoint.
//
// It stores any resource as it is sent. As Google documents it, it pages and filters its
// listings, answers a write with an operation that can still fail, and throttles with status 403.
package gcedouble

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/jsondoc"
)

// What every Server has. HostProject is that of a Shared VPC, and has a network of the same name.
const (
	Project       = "service-project"
	ProjectNumber = "271828182845"
	HostProject   = "host-project"
	Region        = "europe-west1"
	Network       = "cluster"

	// SubjectToken is what a workload identity logs in with.
	SubjectToken = "subject.s3cret.token"

	readsPerMinute = 1500
)

// Zones returns those of the Region.
func Zones() []string { return []string{Region + "-b", Region + "-c", Region + "-d"} }

// Server is safe for concurrent use.
type Server struct {
	// Proxy serves everything, in plain HTTP.
	Proxy *faultproxy.Proxy
	token string

	mu sync.Mutex
	// resources are by their path from "projects/" on.
	resources  map[string]jsondoc.Doc
	serial     int
	pageSize   int
	routeQuota int
	denied     bool
	reads      *rate.Limiter
}

// New starts a Server.
func New() (*Server, error) {
	s := &Server{
		token: uuid.NewString(), resources: map[string]jsondoc.Doc{}, pageSize: 500, routeQuota: 200,
		reads: rate.NewLimiter(readsPerMinute/60, readsPerMinute),
	}
	var err error
	if s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: http.HandlerFunc(s.serve)}); err != nil {
		return nil, err
	}
	for _, project := range []string{Project, HostProject} {
		s.store("projects/"+project, jsondoc.Doc{})
		s.store("projects/"+project+"/global/networks/"+Network, jsondoc.Parse(`{"autoCreateSubnetworks":false}`))
	}
	for _, zone := range append(Zones(), "us-east1-b") {
		s.store("projects/"+Project+"/zones/"+zone, jsondoc.Doc{"region": s.link("projects/" + Project + "/regions/" + zone[:len(zone)-2])})
	}
	return s, nil
}

// NewForTest starts a Server that is closed when the test ends.
func NewForTest(t testing.TB) *Server {
	t.Helper()
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Close stops the Server.
func (s *Server) Close() { s.Proxy.Close() }

// Config returns a gce.conf for all zones of the Region, with more lines. It logs in through the metadata server of Env.
func (s *Server) Config(more ...string) string {
	return fmt.Sprintf("[global]\nproject-id = %s\nlocal-zone = %s\nnetwork-name = %s\nmultizone = true\napi-endpoint = %s\n%s\n",
		Project, Zones()[0], Network, s.link(""), strings.Join(more, "\n"))
}

// Env returns the variable that leads to this Server's metadata, and so away from the real address.
func (s *Server) Env() []string { return []string{"GCE_METADATA_HOST=" + s.Proxy.Addr()} }

// TokenURL returns where keys and workload identities get their tokens.
func (s *Server) TokenURL() string { return s.Proxy.URL() + "/token" }

func (s *Server) link(path string) string { return s.Proxy.URL() + "/compute/v1/" + path }

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// SetPageSize sets how many resources a page has at most. The default is 500.
func (s *Server) SetPageSize(size int) { s.locked(func() { s.pageSize = size }) }

// SetRouteQuota sets how many routes a project may have. The default is 200.
func (s *Server) SetRouteQuota(quota int) { s.locked(func() { s.routeQuota = quota }) }

// LiftReadQuota ends the throttling of reads.
func (s *Server) LiftReadQuota() { s.reads.SetLimit(rate.Inf) }

// Deny takes away, or gives back, all of the caller's rights.
func (s *Server) Deny(denied bool) { s.locked(func() { s.denied = denied }) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, path, isCompute := strings.Cut(r.URL.Path, "/projects/")
	switch {
	case strings.HasPrefix(r.URL.Path, "/computeMetadata/v1/"):
		s.serveMetadata(w, r)
	case r.URL.Path == "/token":
		s.serveToken(w, r)
	case r.Header.Get("Authorization") != "Bearer "+s.token:
		refuse(w, http.StatusUnauthorized, "authError", "Invalid Credentials")
	case r.URL.Path == "/token/exchange" && r.Method == http.MethodPost:
		jsondoc.Doc{"accessToken": s.token, "expireTime": time.Now().Add(time.Hour)}.Reply(w, http.StatusOK)
	case !isCompute:
		refuse(w, http.StatusNotFound, "notFound", "The resource was not found")
	case s.denied:
		refuse(w, http.StatusForbidden, "forbidden", "Required 'compute.instances.list' permission")
	case r.Method == http.MethodGet && !s.reads.Allow():
		refuse(w, http.StatusForbidden, "rateLimitExceeded", "Quota exceeded for quota metric 'Read requests'")
	default:
		s.serveCompute(w, r, "projects/"+strings.Replace(path, ProjectNumber, Project, 1))
	}
}

func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	value, known := map[string]string{
		"project/project-id":                      Project,
		"instance/hostname":                       "control-plane.c." + Project + ".internal",
		"instance/zone":                           "projects/" + ProjectNumber + "/zones/" + Zones()[0],
		"instance/network-interfaces/0/network":   "projects/" + ProjectNumber + "/networks/" + Network,
		"instance/service-accounts/default/token": s.grant().String(),
	}[strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/")]
	switch {
	case r.Header.Get("Metadata-Flavor") != "Google":
		w.WriteHeader(http.StatusForbidden)
	case !known:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = fmt.Fprint(w, value)
	}
}

// serveToken takes the SubjectToken, and any signed assertion of a service account's key.
func (s *Server) serveToken(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("subject_token") != SubjectToken && strings.Count(r.FormValue("assertion"), ".") != 2 {
		jsondoc.Parse(`{"error":"invalid_grant","error_description":"The token is not valid."}`).Reply(w, http.StatusBadRequest)
		return
	}
	s.grant().Reply(w, http.StatusOK)
}

func (s *Server) grant() jsondoc.Doc {
	return jsondoc.Doc{"access_token": s.token, "token_type": "Bearer", "expires_in": 3599}
}

func refuse(w http.ResponseWriter, status int, reason, message string) {
	jsondoc.Parse(`{"error":{"code":%d,"message":%q,"errors":[{"reason":%q,"message":%[2]q}]}}`, status, message, reason).Reply(w, status)
}
