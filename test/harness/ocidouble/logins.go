package ocidouble

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// What the identity domain expects of a token exchange.
const (
	ClientID     = "ccm"
	ClientSecret = "client-s3cret"
	PodToken     = "pod-s3cret"
)

const (
	user        = "ocid1.user.oc1..ccm"
	fingerprint = "12:34:56:78:90:ab:cd:ef:12:34:56:78:90:ab:cd:ef"
	apiKeyID    = Tenancy + "/" + user + "/" + fingerprint
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Key returns the key of the user, which is also the host's.
var Key = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

// KeyPEM returns Key as a file holds it.
func KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(Key())}))
}

// Env returns the variables that lead the SDK to the Server's metadata and token services.
func (s *Server) Env() map[string]string {
	return map[string]string{
		"OCI_METADATA_BASE_URL": s.Proxy.URL() + "/opc/v2", "OCI_SDK_AUTH_CLIENT_REGION_URL": s.Proxy.URL(), "OCI_WORKLOAD_IDENTITY_DOMAIN_URL": s.Proxy.URL(),
	}
}

// RevokeKeys makes every key and token so far unknown.
func (s *Server) RevokeKeys() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.keys)
}

// RegionInfo is what the instance metadata says of the host's region.
type RegionInfo struct {
	Name   string `json:"regionIdentifier"`
	Key    string `json:"regionKey"`
	Realm  string `json:"realmKey"`
	Domain string `json:"realmDomainComponent"`
}

// SetHostRegion moves the host that the metadata describes to another region.
func (s *Server) SetHostRegion(region RegionInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host = region
}

// metadata returns the documents of the instance metadata by path.
func (s *Server) metadata(certificate string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return map[string]string{
		"instance/":           fmt.Sprintf(`{"canonicalRegionName":%q,"compartmentId":%q}`, s.host.Name, Compartment),
		"instance/region":     strings.Replace(s.host.Name, Region, "phx", 1), // The oldest regions give their key.
		"instance/regionInfo": string(must(json.Marshal(s.host))),
		"identity/cert.pem":   certificate, "identity/intermediate.pem": certificate, "identity/key.pem": KeyPEM(),
	}
}

func (s *Server) serveLogins(mux *http.ServeMux) {
	host := &x509.Certificate{Subject: pkix.Name{OrganizationalUnit: []string{"opc-tenant:" + Tenancy}}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, host, host, Key().Public(), Key()))
	s.keys[fmt.Sprintf("%s/fed-x509-sha256/%s", Tenancy, strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256(der)), " ", ":"))] = &Key().PublicKey
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	mux.HandleFunc("GET /opc/v2/{path...}", func(w http.ResponseWriter, r *http.Request) {
		content, exists := s.metadata(certificate)[r.PathValue("path")]
		switch {
		case r.Header.Get("Authorization") != "Bearer Oracle":
			refuse(w, http.StatusUnauthorized, "NotAuthenticated")
		case !exists:
			http.NotFound(w, r)
		default:
			_, _ = io.WriteString(w, content)
		}
	})
	mux.HandleFunc("POST /v1/x509", func(w http.ResponseWriter, r *http.Request) {
		var details struct{ PublicKey string }
		_ = json.NewDecoder(r.Body).Decode(&details) // Without a key, no token is issued.
		s.issue(w, details.PublicKey, func() bool { return s.signed(r) })
	})
	mux.HandleFunc("POST /oauth2/v1/token", func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		s.issue(w, r.FormValue("public_key"), func() bool {
			return r.FormValue("subject_token") == PodToken && r.FormValue("res_type") != "" && (id == ClientID && secret == ClientSecret || s.signed(r))
		})
	})
}

// issue answers with a token whose requests the session key signs.
func (s *Server) issue(w http.ResponseWriter, sessionKey string, entitled func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	der, _ := base64.StdEncoding.DecodeString(sessionKey)
	parsed, _ := x509.ParsePKIXPublicKey(der)
	key, valid := parsed.(*rsa.PublicKey)
	if !valid || !entitled() {
		refuse(w, http.StatusUnauthorized, "NotAuthenticated")
		return
	}
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d,"res_tenant":%q}`, time.Now().Add(time.Hour).Unix(), Tenancy)) + "." + rand.Text()
	s.keys["ST$"+token] = key
	reply(w, http.StatusOK, map[string]string{"token": token})
}
