package gateway

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Server serves an API to one child. It listens on loopback, which other processes
// on the host's network can reach too. So it has TLS, and a token of its own.
type Server struct {
	// Kubeconfig is what the child connects with. Token is its secret part.
	Kubeconfig []byte
	Token      string

	server *http.Server
}

// quiet takes the complaints about connections that a killed child has left.
var quiet = log.New(io.Discard, "", 0)

// Listen starts a Server on a free port.
func Listen(api http.Handler) (*Server, error) {
	certificate, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("making the gateway's certificate: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("opening the gateway's port: %w", err)
	}
	s := &Server{Token: rand.Text()}
	s.server = &http.Server{
		Handler:           s.authenticated(api),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          quiet,
	}
	go func() { _ = s.server.ServeTLS(listener, "", "") }() // It ends with Close.

	const name = "multiccm"
	s.Kubeconfig, err = clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   "https://" + listener.Addr().String(),
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: s.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("writing the child's kubeconfig: %w", err)
	}
	return s, nil
}

// Close drops every connection.
func (s *Server) Close() { _ = s.server.Close() }

func (s *Server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.Token)) != 1 {
			reply(w, http.StatusUnauthorized, statusOf(apierrors.NewUnauthorized("the token is not that of this gateway's child")))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// selfSigned returns a certificate that outlasts any child. Its key is never stored.
func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		NotBefore:   time.Now().AddDate(-1, 0, 0),
		NotAfter:    time.Now().AddDate(100, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}

// NewUpstream returns a handler that passes requests to the API server as the shard's own.
func NewUpstream(kube *rest.Config) (httputil.ReverseProxy, error) {
	transport, err := rest.TransportFor(kube)
	if err != nil {
		return httputil.ReverseProxy{}, err
	}
	server, _, err := rest.DefaultServerUrlFor(kube)
	if err != nil {
		return httputil.ReverseProxy{}, err
	}
	return httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			// The child's other headers could name another user.
			r.Out.Header = http.Header{"Accept": r.In.Header["Accept"], "Content-Type": r.In.Header["Content-Type"]}
		},
	}, nil
}
