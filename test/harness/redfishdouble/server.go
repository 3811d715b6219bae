// Package redfishdouble is a BMC in memory: a Redfish service with ComputerSystems.
//
// It follows the DMTF's Redfish Specification (DSP0266) and its ComputerSystem and
// ServiceRoot schemas: the required properties, the URIs, the Reset action, a service root
// that needs no login, Basic authentication for the rest, and the form of errors.
// Like real BMCs, it locks the account after a few wrong passwords.
package redfishdouble

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// The login of every Server.
const (
	User     = "monitor"
	Password = "r3dfish:s3cret"

	// lockoutThreshold is the AccountLockoutThreshold. A locked account stays locked.
	lockoutThreshold = 5
)

// PowerState is a value of the property of that name.
type PowerState string

// The values that the schema defines. The empty one is served as null, which it allows too.
const (
	On          PowerState = "On"
	Off         PowerState = "Off"
	PoweringOn  PowerState = "PoweringOn"
	PoweringOff PowerState = "PoweringOff"
	Paused      PowerState = "Paused"
)

// Server is one BMC. It is safe for concurrent use.
type Server struct {
	// Proxy is where clients connect, over TLS.
	Proxy *faultproxy.Proxy

	// CredentialsFile and CAFile are what a client needs to log in and to verify the server.
	CredentialsFile, CAFile string

	mu           sync.Mutex
	systems      []*System
	failedLogins int
}

// System is one machine.
type System struct {
	ID, UUID string

	server *Server
	power  PowerState
}

// New starts a Server without systems. Its two files go into a new directory under dir.
func New(dir string) (*Server, error) {
	dir, err := os.MkdirTemp(dir, "bmc-")
	if err != nil {
		return nil, err
	}
	s := &Server{CredentialsFile: filepath.Join(dir, "credentials"), CAFile: filepath.Join(dir, "ca.crt")}
	s.Proxy, err = faultproxy.New(faultproxy.Options{Handler: s.routes(), TLS: true})
	if err != nil {
		return nil, err
	}
	for path, content := range map[string][]byte{s.CredentialsFile: []byte(User + ":" + Password + "\n"), s.CAFile: s.Proxy.CertificatePEM()} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// NewForTest starts a Server that is closed when the test ends.
func NewForTest(t testing.TB) *Server {
	t.Helper()
	s, err := New(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Close stops the server.
func (s *Server) Close() { s.Proxy.Close() }

// AddSystem adds a machine that is on.
func (s *Server) AddSystem() *System {
	s.mu.Lock()
	defer s.mu.Unlock()
	system := &System{ID: fmt.Sprint("System.Embedded.", len(s.systems)+1), UUID: uuid.NewString(), server: s, power: On}
	s.systems = append(s.systems, system)
	return system
}

// FailedLogins counts the requests with a wrong user or password.
func (s *Server) FailedLogins() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failedLogins
}

// Path returns the system's URI.
func (s *System) Path() string { return systemsPath + "/" + s.ID }

// URL returns where a client reads the system.
func (s *System) URL() string { return s.server.Proxy.URL() + s.Path() }

// BMC returns the value of "bmc" for the system's entry in a static shard's file.
func (s *System) BMC() string {
	return fmt.Sprintf("{url: %q, credentialsFile: %q, caFile: %q}", s.URL(), s.server.CredentialsFile, s.server.CAFile)
}

// SetPower changes the power state, as the machine's own button or a failure would.
func (s *System) SetPower(state PowerState) {
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.power = state
}

const systemsPath = "/redfish/v1/Systems"

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"/redfish/v1", "/redfish/v1/{$}"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, serviceRoot()) })
	}
	mux.HandleFunc("GET "+systemsPath, s.authenticated(s.listSystems))
	for _, path := range []string{"/{id}", "/{id}/{$}"} {
		mux.HandleFunc("GET "+systemsPath+path, s.withSystem(func(w http.ResponseWriter, _ *http.Request, system *System) {
			reply(w, http.StatusOK, system.resource())
		}))
	}
	mux.HandleFunc("POST "+systemsPath+"/{id}/Actions/ComputerSystem.Reset", s.withSystem(reset))
	mux.HandleFunc("/", s.authenticated(func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "InvalidURI") }))
	return mux
}

// authenticated calls next with the lock held.
func (s *Server) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		user, password, given := r.BasicAuth()
		right := user == User && password == Password
		if given && !right {
			s.failedLogins++
		}
		if !right || s.failedLogins >= lockoutThreshold {
			w.Header().Set("WWW-Authenticate", `Basic realm="Redfish"`)
			refuse(w, http.StatusUnauthorized, "NoValidSession")
			return
		}
		next(w, r)
	}
}

func (s *Server) withSystem(next func(http.ResponseWriter, *http.Request, *System)) http.HandlerFunc {
	return s.authenticated(func(w http.ResponseWriter, r *http.Request) {
		for _, system := range s.systems {
			if system.ID == r.PathValue("id") {
				next(w, r, system)
				return
			}
		}
		refuse(w, http.StatusNotFound, "ResourceMissingAtURI")
	})
}

func (s *Server) listSystems(w http.ResponseWriter, _ *http.Request) {
	list := collection{resource: resource{Path: systemsPath, Type: "#ComputerSystemCollection.ComputerSystemCollection", Name: "Systems"}, Members: []link{}}
	for _, system := range s.systems {
		list.Members = append(list.Members, link{system.Path()})
	}
	list.Count = len(list.Members)
	reply(w, http.StatusOK, list)
}

func reset(w http.ResponseWriter, r *http.Request, system *System) {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		refuse(w, http.StatusUnsupportedMediaType, "HeaderInvalid")
		return
	}
	var action struct{ ResetType string }
	err := json.NewDecoder(r.Body).Decode(&action)
	state, allowed := resetTypes[action.ResetType]
	if err != nil || !allowed {
		refuse(w, http.StatusBadRequest, "ActionParameterValueNotInList")
		return
	}
	system.power = state
	w.WriteHeader(http.StatusNoContent)
}
