// Package moto runs the AWS simulator moto. The server is slow to start, so tests
// share one, each with an Account of its own behind its own fault proxy.
package moto

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/multiccm/multiccm/test/harness/process"
)

// startTimeout allows for Python's imports on a busy machine.
const startTimeout = 5 * time.Minute

// Server is a moto_server on 127.0.0.1.
type Server struct {
	url      string
	process  *process.Process
	accounts atomic.Int64
}

// Start starts moto_server and waits until it answers.
func Start(ctx context.Context) (*Server, error) {
	port, err := process.FreePort()
	if err != nil {
		return nil, err
	}
	child, err := process.Start(process.Options{
		Path: "moto_server",
		Args: []string{"--host", "127.0.0.1", "--port", strconv.Itoa(port)},
		// Each account would otherwise load a thousand stock images.
		Env: []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false"},
	})
	if err != nil {
		return nil, err
	}
	s := &Server{url: "http://" + process.Addr(port), process: child}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err = child.WaitUntil(ctx, s.ping)
	if err == nil {
		err = s.warmUp(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("start moto: %w", err)
	}
	return s, nil
}

func (s *Server) ping(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/moto-api/", nil)
	if err != nil {
		return err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// warmUp makes moto import its EC2 and STS code. That takes seconds, which would
// otherwise count against the timeouts of the first program under test.
func (s *Server) warmUp(ctx context.Context) error {
	account, err := s.NewAccount(ctx, AccountOptions{})
	if err != nil {
		return err
	}
	defer account.Close()
	_, err = sts.NewFromConfig(account.SDK).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	return err
}

// Close ends the server.
func (s *Server) Close() { s.process.Kill() }

// Shared is a Server that starts when a test first needs it. Keep one for each
// test binary, and Close it in TestMain. The zero value is ready.
type Shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Account returns a new account, which is closed when the test ends.
func (s *Shared) Account(t testing.TB, options AccountOptions) *Account {
	t.Helper()
	s.once.Do(func() { s.server, s.err = Start(context.WithoutCancel(t.Context())) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	account, err := s.server.NewAccount(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	return account
}

// Close ends the server, if it was started.
func (s *Shared) Close() {
	if s.server != nil {
		s.server.Close()
	}
}
