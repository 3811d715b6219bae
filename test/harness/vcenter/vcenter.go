// Package vcenter runs govmomi's vCenter simulator, with tags and token login,
// over TLS and behind a fault proxy.
//
// Its methods change the inventory in process, so the proxy counts only the
// calls of the program under test. While a client watches the inventory, the
// simulator rereads all of it at every change but a removal: seed it first.
package vcenter

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/sts"
	stssim "github.com/vmware/govmomi/sts/simulator"
	vapisim "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// What a new Server expects, and what its VMs get by default.
const (
	User           = "ccm@vsphere.local"
	Password       = "first-s3cret"
	Datacenter     = "dc1"
	Network        = "VM Network"
	Region         = "region-1"
	ZoneCategory   = "k8s-zone"
	RegionCategory = "k8s-region"
)

// Server is one simulated vCenter. It is safe for concurrent use.
type Server struct {
	// Proxy is the only way in for a client.
	Proxy *faultproxy.Proxy

	model    *simulator.Model
	registry *simulator.Registry
	content  types.ServiceContent
	rest     http.Handler
	logins   logins
	watches  watches
	serial   atomic.Int64

	// mu keeps requests apart from changes, as the simulator reads much of
	// its inventory without a lock. It guards the fields below too.
	mu     sync.RWMutex
	places map[string]types.ManagedObjectReference
	vms    map[string]VM
	tags   *tagger
}

// New starts a vCenter with one empty datacenter and an instance UUID of its own.
func New() (*Server, error) {
	model := simulator.VPX()
	model.Datacenter = 0
	model.ServiceContent.About.InstanceUuid = string(uuid.NewUUID())
	s := &Server{
		model:   model,
		content: model.ServiceContent,
		places:  map[string]types.ManagedObjectReference{},
		vms:     map[string]VM{},
	}
	if err := s.start(); err != nil {
		model.Remove()
		return nil, fmt.Errorf("start vCenter simulator: %w", err)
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

func (s *Server) start() (err error) {
	if err := s.model.Create(); err != nil {
		return err
	}
	s.registry = s.model.Map()
	s.registry.Handler = s.watches.observe
	s.logins.password = Password
	s.registry.SessionManager().ValidLogin = s.logins.check

	// The simulator checks passwords only if this URL has a user.
	service := s.model.Service
	service.Listen = &url.URL{Scheme: "https", Host: "127.0.0.1", User: url.User(User)}
	service.RegisterSDK(s.registry)
	_, tokens := stssim.New(service.Listen, s.registry.OptionManager().Setting)
	service.Handle(sts.Path, tokens)
	_, s.rest = vapisim.New(service.Listen, s.registry)
	service.Handle("/rest/", s.logins.trackREST(s.rest))

	s.tags, err = newTagger(s.rest)
	if err != nil {
		return err
	}
	s.datacenter(Datacenter)
	s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: http.HandlerFunc(s.serve), TLS: true})
	return err
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if !bytes.Contains(body, []byte("<WaitForUpdatesEx")) {
		s.mu.RLock()
		defer s.mu.RUnlock()
	}
	answer := httptest.NewRecorder()
	s.model.Service.ServeMux.ServeHTTP(answer, r)
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = io.WriteString(w, asVCenterWritesTypes.Replace(answer.Body.String()))
}

// asVCenterWritesTypes declares the namespace of types once, in the envelope. The
// simulator does so for each value, which nearly doubles the size of an answer.
var asVCenterWritesTypes = strings.NewReplacer(
	` xmlns:_XMLSchema-instance="http://www.w3.org/2001/XMLSchema-instance"`, "",
	` _XMLSchema-instance:type=`, ` xsi:type=`)

// Close stops the server and removes its files.
func (s *Server) Close() {
	s.Proxy.Close()
	s.watches.end(s.registry, anySession)
	s.model.Remove()
}

// InstanceUUID returns the identity that the vCenter reports.
func (s *Server) InstanceUUID() string { return s.content.About.InstanceUuid }

// Scope returns the scope that the vSphere backend records for this vCenter.
func (s *Server) Scope() string { return "vsphere/" + s.InstanceUUID() }

func (s *Server) context() *simulator.Context { return &simulator.Context{Map: s.registry} }
