package config

import (
	"bytes"
	"crypto/sha1" // vCenter shows SHA-1 thumbprints, and stock files hold them.
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
)

// trust returns how to verify a vCenter's certificate.
func (l *loader) trust(entry namedEntry, host string) *tls.Config {
	if entry.Insecure {
		return &tls.Config{InsecureSkipVerify: true}
	}
	roots := l.roots(entry)
	if strings.TrimSpace(entry.Thumbprint) == "" {
		return &tls.Config{RootCAs: roots}
	}
	thumbprint, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(strings.TrimSpace(entry.Thumbprint)))
	if err != nil || len(thumbprint) != sha1.Size && len(thumbprint) != sha256.Size {
		l.report.Faultf(l.entryKey(entry, "Thumbprint"), "must be a SHA-1 or SHA-256 digest in hex, such as 4F:0A:…")
	}
	return &tls.Config{
		InsecureSkipVerify: true, // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, host, roots, thumbprint)
		},
	}
}

// roots returns the certificates of an entry's caFile, which is a list of paths.
// Without one it returns nil, which makes crypto/tls use the system's.
func (l *loader) roots(entry namedEntry) *x509.CertPool {
	paths := filepath.SplitList(strings.TrimSpace(entry.CAFile))
	if len(paths) == 0 {
		return nil
	}
	roots := x509.NewCertPool()
	for _, path := range paths {
		content, err := l.inputs.File(strings.TrimSpace(path))
		if err != nil {
			l.report.Faultf(l.entryKey(entry, "CAFile"), "%w", err)
			break
		}
		if !roots.AppendCertsFromPEM(inputs.PEM(content)) {
			l.report.Faultf(l.entryKey(entry, "CAFile"), "%s holds no PEM certificate", path)
		}
	}
	return roots
}

// verifyChain checks a server's certificate as the stock CPI does. One that the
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
