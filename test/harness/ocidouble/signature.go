package ocidouble

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxClockSkew is how far the date of a request may be from OCI's clock.
const maxClockSkew = 5 * time.Minute

var signatureHeader = regexp.MustCompile(`^Signature version="1",headers="([^"]*)",keyId="([^"]*)",algorithm="rsa-sha256",signature="([^"]*)"$`)

// signed reports whether a known key has recently signed the request's target, its
// date, the body of a PUT, and the further headers given.
func (s *Server) signed(r *http.Request, required ...string) bool {
	match := signatureHeader.FindStringSubmatch(r.Header.Get("Authorization"))
	date, err := http.ParseTime(r.Header.Get("Date"))
	if match == nil || s.keys[match[2]] == nil || err != nil || time.Since(date).Abs() > maxClockSkew {
		return false
	}
	required = append(required, "(request-target)", "date")
	if r.Method == http.MethodPut {
		required = append(required, "content-length", "content-type", "x-content-sha256")
		if bodyDigest(r) != r.Header.Get("x-content-sha256") {
			return false
		}
	}
	names := strings.Fields(match[1])
	if slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(names, name) }) {
		return false
	}

	var lines []string
	for _, name := range names {
		value := map[string]string{"(request-target)": strings.ToLower(r.Method) + " " + r.URL.RequestURI(), "host": r.Host}[name]
		lines = append(lines, name+": "+value+r.Header.Get(name))
	}
	digest := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	signature, err := base64.StdEncoding.DecodeString(match[3])
	return err == nil && rsa.VerifyPKCS1v15(s.keys[match[2]], crypto.SHA256, digest[:], signature) == nil
}

// bodyDigest leaves the body to be read again.
func bodyDigest(r *http.Request) string {
	body, _ := io.ReadAll(r.Body) // A short body gives a digest that does not match.
	r.Body = io.NopCloser(bytes.NewReader(body))
	digest := sha256.Sum256(body)
	return base64.StdEncoding.EncodeToString(digest[:])
}
