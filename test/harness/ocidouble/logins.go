package ocidouble

import (
	"crypto"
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
	"regexp"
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

var signatureHeader = regexp.MustCompile(`^Signature version="1",headers="([^"]*)",keyId="([^"]*)",algorithm="rsa-sha256",signature="([^"]*)"$`)

func (s *Server) signed(r *http.Request) bool {
	match := signatureHeader.FindStringSubmatch(r.Header.Get("Authorization"))
	if match == nil || s.keys[match[2]] == nil {
		return false
	}
	var lines []string
	for name := range strings.FieldsSeq(match[1]) {
		value := map[string]string{"(request-target)": strings.ToLower(r.Method) + " " + r.URL.RequestURI(), "host": r.Host}[name]
		lines = append(lines, name+": "+value+r.Header.Get(name))
	}
	digest := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	signature, err := base64.StdEncoding.DecodeString(match[3])
	return err == nil && rsa.VerifyPKCS1v15(s.keys[match[2]], crypto.SHA256, digest[:], signature) == nil
}

func (s *Server) serveLogins(mux *http.ServeMux) {
	host := &x509.Certificate{Subject: pkix.Name{OrganizationalUnit: []string{"opc-tenant:" + Tenancy}}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, host, host, Key().Public(), Key()))
	s.keys[fmt.Sprintf("%s/fed-x509-sha256/%s", Tenancy, strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256(der)), " ", ":"))] = &Key().PublicKey
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	for path, content := range map[string]string{
		"instance/{$}":    fmt.Sprintf(`{"canonicalRegionName":%q,"compartmentId":%q}`, Region, Compartment),
		"instance/region": "phx", "identity/cert.pem": certificate, "identity/intermediate.pem": certificate, "identity/key.pem": KeyPEM(),
	} {
		mux.HandleFunc("GET /opc/v2/"+path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer Oracle" {
				refuse(w, http.StatusUnauthorized, "NotAuthenticated")
				return
			}
			_, _ = io.WriteString(w, content)
		})
	}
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
