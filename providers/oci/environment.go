package oci

import (
	"crypto/tls"
	"crypto/x509"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// environment reads the variables that the stock CCM and the SDK's own HTTP client obey.
type environment struct {
	getenv func(string) string
	inputs providers.Inputs
	report *configfile.Report
}

func (e environment) get(name string) string { return strings.TrimSpace(e.getenv(name)) }

// refuseFlexCIDRs keeps the shard from running where new Nodes would silently get no podCIDR.
func (e environment) refuseFlexCIDRs() {
	const name = "ENABLE_FLEX_CIDR_CONTROLLER"
	if enabled, _ := strconv.ParseBool(e.get(name)); enabled {
		e.report.Faultf("$"+name, "is true, but multiccm assigns no flex CIDRs: keep the stock OCI CCM, or assign podCIDRs in another way and unset it")
	}
}

func (e environment) ipv6Only() bool { return strings.EqualFold(e.get("CLUSTER_IP_FAMILY"), "IPv6") }

// tls returns the roots and the client certificate for every request to OCI.
func (e environment) tls() *tls.Config {
	const roots, certificate, key = "OCI_DEFAULT_CERTS_PATH", "OCI_DEFAULT_CLIENT_CERTS_PATH", "OCI_DEFAULT_CLIENT_CERTS_PRIVATE_KEY_PATH"
	config := &tls.Config{}
	if e.get(roots) != "" {
		config.RootCAs = x509.NewCertPool()
		if pem, ok := e.readPEM(roots); ok && !config.RootCAs.AppendCertsFromPEM(pem) {
			e.report.Faultf("$"+roots, "%s holds no PEM certificate", e.get(roots))
		}
	}
	if e.get(certificate) == "" || e.get(key) == "" {
		return config
	}
	certificatePEM, hasCertificate := e.readPEM(certificate)
	keyPEM, hasKey := e.readPEM(key)
	pair, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if hasCertificate && hasKey && err != nil { // Its text may quote the key.
		e.report.Faultf("$"+certificate, "and $%s must name a PEM certificate and its key", key)
	}
	config.Certificates = []tls.Certificate{pair}
	return config
}

func (e environment) readPEM(variable string) (pem []byte, ok bool) {
	content, err := e.inputs.File(e.get(variable))
	if err != nil {
		e.report.Faultf("$"+variable, "%w", err)
		return nil, false
	}
	return inputs.PEM(content), true
}
