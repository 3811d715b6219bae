package nsx

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

// access is how to reach the NSX Manager. With neither a token nor a user, the login is a certificate in tls.
type access struct {
	host string
	tls  *tls.Config

	vmcURL, vmcToken string

	user, password string
	remoteAuth     bool
}

func (a access) samePassword(b access) bool {
	return a.password != "" && a.host == b.host && a.user == b.user && a.password == b.password && a.remoteAuth == b.remoteAuth
}

func (l *Loader) key(field string) string {
	return l.section("NSXT") + "." + configfile.Spelling[nsxtSection](l.ini, field)
}

func (l *Loader) loadAccess(ctx context.Context, section nsxtSection, env map[string]string, in providers.Inputs) access {
	l.override(&section, env)
	a := access{tls: &tls.Config{InsecureSkipVerify: section.Insecure}, remoteAuth: section.RemoteAuth}
	address, err := url.Parse(withScheme(section.Host))
	if err != nil || address.Hostname() == "" || address.Scheme != "https" || address.User != nil {
		l.access.Faultf(l.key("Host"), "must be the NSX Manager's host name or address")
	} else {
		a.host = address.Host + strings.TrimRight(address.Path, "/") // VMware Cloud's has a path.
	}
	if section.CAFile != "" {
		a.tls.RootCAs = x509.NewCertPool()
		if pem := l.read(in, "CAFile", section.CAFile); pem != nil && !a.tls.RootCAs.AppendCertsFromPEM(pem) {
			l.access.Faultf(l.key("CAFile"), "%s holds no PEM certificate", section.CAFile)
		}
	}

	switch {
	case section.ClientAuthCertFile+section.ClientAuthKeyFile != "":
		certificate, key := l.read(in, "ClientAuthCertFile", section.ClientAuthCertFile), l.read(in, "ClientAuthKeyFile", section.ClientAuthKeyFile)
		pair, err := tls.X509KeyPair(certificate, key)
		a.tls.Certificates = []tls.Certificate{pair}
		if err != nil && certificate != nil && key != nil {
			l.access.Faultf(l.key("ClientAuthCertFile"), "and its key must be a matching pair in PEM")
		}
	case section.VMCAccessToken != "":
		a.vmcURL, a.vmcToken = withScheme(section.VMCAuthHost), section.VMCAccessToken
		if section.VMCAuthHost == "" {
			l.access.Faultf(l.key("VMCAuthHost"), "is needed beside the token")
		}
	default:
		a.user, a.password = l.login(ctx, section, in)
	}
	return a
}

func withScheme(host string) string {
	if host = strings.TrimSpace(host); strings.Contains(host, "://") {
		return host
	}
	return "https://" + host
}

func (l *Loader) override(section *nsxtSection, env map[string]string) {
	for name, field := range map[string]*string{
		"MANAGER_HOST": &section.Host, "USERNAME": &section.User, "PASSWORD": &section.Password,
		"CLIENT_AUTH_CERT_FILE": &section.ClientAuthCertFile, "CLIENT_AUTH_KEY_FILE": &section.ClientAuthKeyFile, "CA_FILE": &section.CAFile,
		"SECRET_NAME": &section.SecretName, "SECRET_NAMESPACE": &section.SecretNamespace,
	} {
		*field = cmp.Or(env["NSXT_"+name], *field)
	}
	if text := strings.TrimSpace(env["NSXT_ALLOW_UNVERIFIED_SSL"]); text != "" {
		var err error
		section.Insecure, err = strconv.ParseBool(text)
		if err != nil {
			l.access.Faultf("$NSXT_ALLOW_UNVERIFIED_SSL", "must be true or false")
		}
	}
}

// read returns the content of a PEM file, or nil if it has reported a fault.
func (l *Loader) read(in providers.Inputs, field, path string) []byte {
	if path == "" {
		l.access.Faultf(l.key(field), "is needed")
		return nil
	}
	content, err := in.File(strings.TrimSpace(path))
	if err != nil {
		l.access.Faultf(l.key(field), "%w", err)
		return nil
	}
	return append([]byte{}, inputs.PEM(content)...)
}

// login returns the user and password of the section's Secret, or else its own.
func (l *Loader) login(ctx context.Context, section nsxtSection, in providers.Inputs) (user, password string) {
	if section.SecretName == "" {
		if section.User == "" || section.Password == "" {
			l.access.Faultf(l.key("User"), "and a password are needed, or else a Secret, a client certificate or a VMC token")
		}
		return section.User, section.Password
	}
	if section.SecretNamespace == "" {
		l.access.Faultf(l.key("SecretNamespace"), "is needed beside the Secret's name")
		return "", ""
	}
	data, err := in.Secret(ctx, section.SecretNamespace, section.SecretName)
	user, userErr := inputs.Text(data["username"])
	password, passwordErr := inputs.Text(data["password"])
	user, password = strings.TrimSpace(user), inputs.TrimLineEnd(password)
	if err := errors.Join(err, userErr, passwordErr); err != nil {
		l.access.Faultf(l.key("SecretName"), "%w", err)
	} else if user == "" || password == "" {
		l.access.Faultf(l.key("SecretName"), "the Secret needs the keys username and password")
	}
	return user, password
}
