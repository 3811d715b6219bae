package vcenter

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

const (
	restSessionPath   = "/rest/com/vmware/cis/session"
	restSessionHeader = "vmware-api-session-id"
	// ownUser is how the harness logs in to attach tags. It is never counted.
	ownUser = "harness"
)

// logins checks passwords, and knows the REST sessions, which the simulator hides.
type logins struct {
	mu                 sync.Mutex
	password           string
	accepted, rejected int
	rest               map[string]bool
}

func (l *logins) check(login *types.Login) bool {
	if login.UserName == ownUser {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if login.UserName != User || login.Password != l.password {
		l.rejected++
		return false
	}
	l.accepted++
	return true
}

func (l *logins) trackREST(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != restSessionPath {
			next.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		l.noteREST(r, answer.Body.Bytes())
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	})
}

func (l *logins) noteREST(r *http.Request, answer []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var login struct{ Value string }
	if r.Method == http.MethodDelete {
		delete(l.rest, r.Header.Get(restSessionHeader))
	} else if json.Unmarshal(answer, &login) == nil && login.Value != "" {
		if l.rest == nil {
			l.rest = map[string]bool{}
		}
		l.rest[login.Value] = true
	}
}

// SetPassword changes User's password. Open sessions stay open.
func (s *Server) SetPassword(password string) {
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	s.logins.password = password
}

// Logins counts the SOAP and REST password logins so far.
func (s *Server) Logins() (accepted, rejected int) {
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	return s.logins.accepted, s.logins.rejected
}

// Sessions counts the open sessions, SOAP and REST together.
func (s *Server) Sessions() int {
	soap := len(s.soapSessions())
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	return soap + len(s.logins.rest)
}

// ExpireSessions ends every session, as a restart of vCenter would.
func (s *Server) ExpireSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx := s.context()
	ctx.Session = &simulator.Session{}
	s.registry.SessionManager().TerminateSession(ctx, &types.TerminateSession{SessionId: s.soapSessions()})
	s.watches.end(s.registry, anySession)
	s.expireREST()
}

// ExpireRESTSessions ends the REST sessions alone, as their idle timeout would.
func (s *Server) ExpireRESTSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expireREST()
}

func (s *Server) expireREST() {
	s.logins.mu.Lock()
	ids := s.logins.rest
	s.logins.rest = nil
	s.logins.mu.Unlock()
	for id := range ids {
		logout := httptest.NewRequest(http.MethodDelete, restSessionPath, nil)
		logout.Header.Set(restSessionHeader, id)
		s.rest.ServeHTTP(httptest.NewRecorder(), logout)
	}
}

func (s *Server) soapSessions() []string {
	// Only a session's view of the session manager lists the others.
	viewer := simulator.Session{Registry: simulator.NewRegistry(), Map: s.registry}
	var keys []string
	for _, session := range viewer.Get(*s.content.SessionManager).(*simulator.SessionManager).SessionList {
		keys = append(keys, session.Key)
	}
	return keys
}
