// Package faultproxy sits between a program under test and a server. A [Proxy]
// records HTTP calls and makes chosen ones slow or fail; a [Relay] partitions a
// TCP connection. Both listen on 127.0.0.1 only.
package faultproxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"
)

// Options says what a Proxy stands in front of. Set Target or Handler.
type Options struct {
	// Target is the URL of a local server. Its certificate is not verified.
	Target string
	// Handler is served behind the proxy.
	Handler http.Handler
	// TLS serves HTTPS, with a self-signed certificate unique to this proxy.
	TLS bool
	// Last, if set, gets each call that the rules forward, on its way to the server.
	Last Fault
}

// Proxy is a reverse proxy that records calls and injects faults. It keeps the
// Host header, so signatures stay valid. It is safe for concurrent use.
type Proxy struct {
	url       url.URL
	target    *url.URL
	cert      *x509.Certificate
	transport *http.Transport
	last      Fault
	servers   []*http.Server
	serving   sync.WaitGroup

	mu    sync.Mutex
	calls []*Call
	rules []*ActiveRule
}

// New starts a Proxy on a free port.
func New(opts Options) (*Proxy, error) {
	if (opts.Target == "") == (opts.Handler == nil) {
		return nil, errors.New("faultproxy: set exactly one of Target and Handler")
	}
	p := &Proxy{last: opts.Last, transport: &http.Transport{
		TLSClientConfig:     &tls.Config{InsecureSkipVerify: true},
		MaxIdleConnsPerHost: 256,
		DisableCompression:  true,
	}}
	if err := p.start(opts); err != nil {
		p.Close()
		return nil, fmt.Errorf("faultproxy: %w", err)
	}
	return p, nil
}

// NewForTest starts a Proxy that is closed when the test ends.
func NewForTest(t testing.TB, opts Options) *Proxy {
	t.Helper()
	p, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func (p *Proxy) start(opts Options) error {
	target, err := url.Parse(opts.Target)
	if err != nil {
		return err
	}
	if opts.Handler != nil {
		// A second hop gives handlers real streaming and cancellation.
		if target, err = p.serve(opts.Handler, nil); err != nil {
			return err
		}
	}
	if target.Host == "" {
		return fmt.Errorf("target %q has no host", opts.Target)
	}
	p.target = target

	var config *tls.Config
	if opts.TLS {
		cert, err := selfSigned()
		if err != nil {
			return err
		}
		p.cert = cert.Leaf
		config = &tls.Config{Certificates: []tls.Certificate{cert}}
	}
	front, err := p.serve(http.HandlerFunc(p.handle), config)
	if err != nil {
		return err
	}
	p.url = *front
	return nil
}

func (p *Proxy) serve(handler http.Handler, config *tls.Config) (*url.URL, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := &url.URL{Scheme: "http", Host: listener.Addr().String()}
	server := &http.Server{Handler: handler}
	if config != nil {
		address.Scheme = "https"
		listener = tls.NewListener(listener, config)
		server.ErrorLog = quiet() // Clients that distrust the certificate are expected.
	}
	p.servers = append(p.servers, server)
	p.serving.Go(func() { _ = server.Serve(listener) })
	return address, nil
}

// URL returns the proxy's base URL, such as https://127.0.0.1:41234.
func (p *Proxy) URL() string { return p.url.String() }

// Addr returns the proxy's host and port.
func (p *Proxy) Addr() string { return p.url.Host }

// Close drops every connection. It does not wait for calls in flight.
func (p *Proxy) Close() {
	for _, server := range p.servers {
		_ = server.Close()
	}
	p.serving.Wait()
	p.transport.CloseIdleConnections()
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	received := time.Now()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	call := describe(r, body, received)
	arrived := *call
	rules := p.record(call)
	defer p.update(func() { call.Completed = time.Now() })

	send := roundTripper(func(req *http.Request) (*http.Response, error) {
		p.update(func() { call.Forwarded = true })
		return p.transport.RoundTrip(req)
	})
	send = p.last.wrap(arrived, nil, send)
	for _, active := range slices.Backward(rules) {
		send = active.rule.Fault.wrap(arrived, active.removed, send)
	}
	(&httputil.ReverseProxy{
		Rewrite: func(req *httputil.ProxyRequest) {
			req.Out.URL.Scheme, req.Out.URL.Host = p.target.Scheme, p.target.Host
			req.Out.Header.Del("Accept-Encoding") // Rules rewrite plain bodies.
			setBody(req.Out, body)
		},
		Transport: send,
		ModifyResponse: func(resp *http.Response) error {
			p.update(func() { call.Status = resp.StatusCode })
			return nil
		},
		// A dead server looks dead through the proxy too, not like a 502.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     quiet(),
	}).ServeHTTP(w, r)
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
