package cloudapi

import (
	"bytes"
	"crypto/sha1" // vCenter and BMCs show SHA-1 thumbprints, and stock files hold them.
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// TrustThumbprint returns TLS settings that accept a certificate of host if the roots
// verify it, or if it has the thumbprint. The error is a message about the thumbprint.
func TrustThumbprint(host string, roots *x509.CertPool, text string) (*tls.Config, error) {
	thumbprint, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(strings.TrimSpace(text)))
	if err != nil || len(thumbprint) != sha1.Size && len(thumbprint) != sha256.Size {
		return nil, errors.New("must be a SHA-1 or SHA-256 digest in hex, such as 4F:0A:…")
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, host, roots, thumbprint)
		},
	}, nil
}

// verifyChain checks a server's certificate as the stock vSphere CPI does. One that the
// roots verify is accepted. One with an unknown issuer or another host name is
// accepted if it has the thumbprint. An expired one never is.
func verifyChain(chain []*x509.Certificate, host string, roots *x509.CertPool, thumbprint []byte) error {
	leaf, intermediates := chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: intermediates})
	if _, invalid := errors.AsType[x509.CertificateInvalidError](err); err == nil || invalid {
		return err
	}
	long := sha256.Sum256(leaf.Raw)
	digest := long[:]
	if len(thumbprint) == sha1.Size {
		short := sha1.Sum(leaf.Raw)
		digest = short[:]
	}
	if !bytes.Equal(digest, thumbprint) {
		seen := strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":")
		return fmt.Errorf("the certificate's thumbprint is %s, not the configured one: %w", seen, err)
	}
	return nil
}
