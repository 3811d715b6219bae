package providertest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
)

// waitTimeout bounds every wait. Only a failing test reaches it.
const waitTimeout = 2 * time.Minute

// Shard stands in for the shard that a backend runs in, and records what the
// backend does with it. Its methods are safe for concurrent use.
type Shard struct {
	// Options is ready for Type.New. Replace any field, such as Clock, before that.
	Options providers.Options

	t testing.TB

	mu                 sync.Mutex
	secrets            map[types.NamespacedName]map[string][]byte
	warnings           []string
	disabled           map[string]error
	calls              []providers.Call
	writeErr, scopeErr error
	requestHook        func(*http.Request) error
}

// NewOptions returns a shard named "test" of the cluster "kubernetes". It reads
// real files, has no Secrets and no API server, allows every call and admits every scope.
func NewOptions(t testing.TB, configPath string) *Shard {
	s := &Shard{t: t, secrets: map[types.NamespacedName]map[string][]byte{}, disabled: map[string]error{}}
	s.Options = providers.Options{
		Shard:       "test",
		ClusterName: "kubernetes",
		ClusterID:   func(context.Context) (string, error) { return "7c1e5a52-93d4-4b0e-8f26-d1a6b3c04e79", nil },
		ConfigPath:  configPath,
		Inputs:      shardInputs{s},
		Warn:        func(message string) { s.locked(func() { s.warnings = append(s.warnings, message) }) },
		Disable:     func(feature string, cause error) { s.locked(func() { s.disabled[feature] = cause }) },
		KeepPrevious: func(feature string, cause error) {
			s.Options.Warn(feature + " keeps its previous settings: " + cause.Error())
		},
		Guard:       s.guard,
		AdmitScope:  s.admitScope,
		TermLeft:    func() time.Duration { return time.Hour },
		ReportChild: func(providers.ChildEvent) {},
		Clock:       clock.RealClock{},
		Kube: &rest.Config{Host: "http://providertest.invalid", Transport: transport(func(*http.Request) (*http.Response, error) {
			return nil, errors.New("providertest: there is no API server")
		})},
	}
	return s
}

// Open builds a backend from Options, and closes it when the test ends. It fails
// the test if the configuration is refused.
func (s *Shard) Open(cloud providers.Type) providers.Backend {
	s.t.Helper()
	backend, err := cloud.New(s.t.Context(), s.Options)
	if err != nil {
		s.t.Fatalf("New: %v", err)
	}
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
		defer cancel()
		// A test may well leave its cloud unreachable.
		if err := backend.Close(ctx); err != nil {
			s.t.Logf("Close: %v", err)
		}
	})
	return backend
}

// SetSecret creates or replaces a Secret, or deletes it if data is nil. Reading
// one that is absent gives the API server's NotFound error.
func (s *Shard) SetSecret(namespace, name string, data map[string][]byte) {
	s.locked(func() { s.secrets[types.NamespacedName{Namespace: namespace, Name: name}] = maps.Clone(data) })
}

// RefuseWrites makes Guard fail every write with err, or none if err is nil.
func (s *Shard) RefuseWrites(err error) { s.locked(func() { s.writeErr = err }) }

// RefuseScopes makes AdmitScope return err.
func (s *Shard) RefuseScopes(err error) { s.locked(func() { s.scopeErr = err }) }

// Warnings returns what the backend has passed to Warn.
func (s *Shard) Warnings() (warnings []string) {
	s.locked(func() { warnings = slices.Clone(s.warnings) })
	return warnings
}

// Disabled returns the causes that the backend has passed to Disable, by feature.
func (s *Shard) Disabled() (causes map[string]error) {
	s.locked(func() { causes = maps.Clone(s.disabled) })
	return causes
}

// Calls returns the requests that have reached Guard, refused ones included.
func (s *Shard) Calls() (calls []providers.Call) {
	s.locked(func() { calls = slices.Clone(s.calls) })
	return calls
}

// setRequestHook passes every request to requestHook, which may delay or fail it.
func (s *Shard) setRequestHook(requestHook func(*http.Request) error) {
	s.locked(func() { s.requestHook = requestHook })
}

func (s *Shard) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *Shard) admitScope(_, _ string) (err error) {
	s.locked(func() { err = s.scopeErr })
	return err
}

func (s *Shard) guard(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
	return transport(func(request *http.Request) (*http.Response, error) {
		if err := s.admitCall(request, classify(request)); err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // The refusal is the error that matters.
			}
			return nil, err
		}
		return next.RoundTrip(request)
	})
}

func (s *Shard) admitCall(request *http.Request, call providers.Call) error {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	requestHook, writeErr := s.requestHook, s.writeErr
	s.mu.Unlock()
	switch {
	case call.Write && writeErr != nil:
		return writeErr
	case requestHook != nil:
		return requestHook(request)
	}
	return nil
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

type shardInputs struct{ shard *Shard }

func (shardInputs) File(path string) ([]byte, error) { return inputs.ReadFile(path) }

func (shardInputs) Directory(path string) (map[string][]byte, error) {
	return inputs.ReadDirectory(path)
}

func (in shardInputs) Secret(_ context.Context, namespace, name string) (data map[string][]byte, err error) {
	in.shard.locked(func() {
		data = maps.Clone(in.shard.secrets[types.NamespacedName{Namespace: namespace, Name: name}])
	})
	if data == nil {
		return nil, apierrors.NewNotFound(v1.Resource("secrets"), name)
	}
	return data, nil
}
