// Package apiproxy stands in front of a test cluster's API server, and makes it
// look like one whose watch cache lags. Watches fall behind, while writes and
// consistent reads pass, so a client keeps its Lease and its informers go stale.
// Every answer is one that the Kubernetes API allows.
package apiproxy

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// Options adjusts a Proxy. The zero value suits most tests.
type Options struct {
	// Via is the address of a relay to reach the API server through.
	Via string
}

// Proxy passes on each request as the user that the client's certificate names,
// so RBAC and the audit log see no difference. It is safe for concurrent use.
type Proxy struct {
	cluster  *cluster.Cluster
	options  Options
	listener net.Listener

	mu        sync.Mutex
	upstreams map[string]upstream // by user
	lags      []*Lag
}

// upstream is one user's connection to the API server.
type upstream struct {
	url       *url.URL
	transport http.RoundTripper
}

// NewForTest starts a Proxy on 127.0.0.1, which is closed when the test ends.
func NewForTest(t testing.TB, c *cluster.Cluster, options Options) *Proxy {
	t.Helper()
	certificate, err := tls.LoadX509KeyPair(c.ServingCert())
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{cluster: c, options: options, listener: listener, upstreams: map[string]upstream{}}
	server := &http.Server{
		Handler:   http.HandlerFunc(p.handle),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert},
		ErrorLog:  quiet(),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.ServeTLS(listener, "", "") })
	t.Cleanup(func() {
		_ = server.Close()
		serving.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, u := range p.upstreams {
			utilnet.CloseIdleConnectionsFor(u.transport)
		}
	})
	return p
}

// Addr returns the host and port to give a client as its Via.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	to, err := p.upstreamOf(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	read := readOf(r)
	rewound := p.rewound(read.resource)
	if rewound != nil && read.streamsList() {
		refuseStreamingList(w)
		return
	}
	(&httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(to.url)
			if rewound != nil && read.acceptsAnyVersion() {
				rewound.rewind(request.Out.URL)
			}
		},
		Transport: to.transport,
		ModifyResponse: func(response *http.Response) error {
			if read.watches() {
				response.Body = &heldEvents{ReadCloser: response.Body, proxy: p, resource: read.resource, left: r.Context().Done()}
			}
			return nil
		},
		// A dead server looks dead through the proxy too, not like a 502.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     quiet(),
	}).ServeHTTP(w, r)
}

func (p *Proxy) upstreamOf(r *http.Request) (upstream, error) {
	subject := r.TLS.PeerCertificates[0].Subject
	p.mu.Lock()
	defer p.mu.Unlock()
	u, known := p.upstreams[subject.String()]
	if known {
		return u, nil
	}
	config, err := p.cluster.ConfigFor(cluster.User{Name: subject.CommonName, Groups: subject.Organization, Via: p.options.Via})
	if err != nil {
		return u, err
	}
	u.url, err = url.Parse(config.Host)
	if err != nil {
		return u, err
	}
	u.transport, err = rest.TransportFor(config)
	if err != nil {
		return u, err
	}
	p.upstreams[subject.String()] = u
	return u, nil
}

// quiet is for the errors of clients that leave, which are expected.
func quiet() *log.Logger { return log.New(io.Discard, "", 0) }
