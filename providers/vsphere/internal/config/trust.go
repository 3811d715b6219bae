package config

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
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
	pinned, err := cloudapi.TrustThumbprint(host, roots, entry.Thumbprint)
	if err != nil {
		l.report.Faultf(l.entryKey(entry, "Thumbprint"), "%w", err)
	}
	return pinned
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
