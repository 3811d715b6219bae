package cloudapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
)

// server is a TLS server on loopback that counts its requests and connections.
type server struct {
	*httptest.Server
	requests, connections atomic.Int32
}

func newServer(t *testing.T, handle http.HandlerFunc) *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		handle(w, r)
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.EnableHTTP2 = true
	s.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *server) trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	return &tls.Config{RootCAs: roots}
}

func echoProtocol(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }

func newClient(t *testing.T, config ClientConfig) (*http.Client, *providertest.Shard) {
	shard := providertest.NewOptions(t, "")
	client := NewClient(shard.Options, config)
	t.Cleanup(client.CloseIdleConnections)
	return client, shard
}

func get(ctx context.Context, client *http.Client, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestOnlyDeclaredReadsAndLoginsPassAClosedWriteFence(t *testing.T) {
	ctx, fenced := t.Context(), errors.New("fenced")
	for name, tc := range map[string]struct {
		ctx         context.Context
		loginClient bool
		want        providers.Call
	}{
		"undeclared":            {ctx: ctx, want: providers.Call{Operation: "Other", Write: true}},
		"a write":               {ctx: Write(ctx, "Create"), want: providers.Call{Operation: "Create", Write: true}},
		"a write within a read": {ctx: Write(Read(ctx, "List"), "Create"), want: providers.Call{Operation: "Create", Write: true}},
		"a read":                {ctx: Read(ctx, "List"), want: providers.Call{Operation: "List"}},
		"a login for a write":   {ctx: Login(Write(ctx, "Create"), "Token"), want: providers.Call{Operation: "Token"}},
		"the login client":      {ctx: ctx, loginClient: true, want: providers.Call{Operation: "Token"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t, echoProtocol)
			client, shard := newClient(t, ClientConfig{TLS: s.trust()})
			if tc.loginClient {
				client = LoginClient(client, "Token")
			}
			shard.RefuseWrites(fenced)
			_, err := get(tc.ctx, client, s.URL)
			if errors.Is(err, fenced) != tc.want.Write || (s.requests.Load() == 0) != tc.want.Write {
				t.Errorf("got %v after %d requests", err, s.requests.Load())
			}
			if calls := shard.Calls(); !slices.Equal(calls, []providers.Call{tc.want}) {
				t.Errorf("Guard saw %+v, want %+v", calls, tc.want)
			}

			shard.RefuseWrites(nil)
			if _, err := get(tc.ctx, client, s.URL); err != nil {
				t.Errorf("with the fence open: %v", err)
			}
		})
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	target := newServer(t, echoProtocol)
	for _, status := range []int{301, 302, 303, 307, 308} {
		s := newServer(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, target.URL+"/?token=s3cret", status) })
		client, _ := newClient(t, ClientConfig{TLS: s.trust()})
		// govmomi takes only the transport, and puts it in a client that follows redirects.
		for _, client := range []*http.Client{client, {Transport: client.Transport}, LoginClient(client, "Token")} {
			_, err := get(t.Context(), client, s.URL)
			if !errors.Is(err, ErrRedirect) || !strings.Contains(err.Error(), target.Listener.Addr().String()) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("status %d: got %v, want ErrRedirect with the host alone", status, err)
			}
		}
	}
	if got := target.requests.Load(); got != 0 {
		t.Errorf("the target of the redirects got %d requests", got)
	}
}

func TestNotModifiedIsNoRedirect(t *testing.T) {
	s := newServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	client, _ := newClient(t, ClientConfig{TLS: s.trust()})
	if _, err := get(t.Context(), client, s.URL); err != nil {
		t.Error(err)
	}
}

func TestAnUnknownCertificateIsRefused(t *testing.T) {
	client, _ := newClient(t, ClientConfig{})
	_, err := get(t.Context(), client, newServer(t, echoProtocol).URL)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); !unknown || IsTimeout(err) {
		t.Errorf("got %v, want an unknown authority", err)
	}
}

func TestHTTP2IsOfferedOnlyOnRequest(t *testing.T) {
	s := newServer(t, echoProtocol)
	shared := s.trust()
	for _, want := range []string{"HTTP/2.0", "HTTP/1.1"} {
		client, _ := newClient(t, ClientConfig{TLS: shared, HTTP2: want == "HTTP/2.0"})
		if got, err := get(t.Context(), client, s.URL); got != want {
			t.Errorf("got %q, %v, want %s", got, err, want)
		}
	}
}

func TestConnectionsAreReusedUntilClosed(t *testing.T) {
	s := newServer(t, echoProtocol)
	client, _ := newClient(t, ClientConfig{TLS: s.trust()})
	for want := int32(1); want <= 2; want++ {
		for range 3 {
			if _, err := get(t.Context(), client, s.URL); err != nil {
				t.Fatal(err)
			}
		}
		if got := s.connections.Load(); got != want {
			t.Errorf("%d connections, want %d", got, want)
		}
		client.CloseIdleConnections()
	}
}

func TestTheConfiguredProxyIsUsed(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
	defer proxy.Close()
	client, _ := newClient(t, ClientConfig{Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) }})
	if got, err := get(t.Context(), client, "http://cloud.invalid/"); got != "cloud.invalid" {
		t.Errorf("the proxy saw %q, %v", got, err)
	}
}

func TestARequestThatHangsTimesOut(t *testing.T) {
	s := newServer(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client, _ := newClient(t, ClientConfig{TLS: s.trust(), Timeout: 50 * time.Millisecond})
	for _, client := range []*http.Client{client, LoginClient(client, "Token")} {
		if _, err := get(t.Context(), client, s.URL); !IsTimeout(err) {
			t.Errorf("got %v, want a timeout", err)
		}
	}
}

func TestAHandshakeThatHangsTimesOutWithoutADeadline(t *testing.T) {
	// The kernel accepts the connection, and nothing ever reads from it.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	client, _ := newClient(t, ClientConfig{})
	_, err = get(t.Context(), client, "https://"+silent.Addr().String())
	if !IsTimeout(err) || !strings.Contains(err.Error(), "TLS handshake") {
		t.Errorf("got %v, want a TLS handshake timeout", err)
	}
}
