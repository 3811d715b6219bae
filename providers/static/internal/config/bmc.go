package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// BMC says how to read a machine's power state from its baseboard management controller.
type BMC struct {
	// URL is that of the machine's Redfish ComputerSystem.
	URL            *url.URL
	User, Password string
	TLS            *tls.Config

	// UUID is set if the BMC reports another UUID for the machine than its kubelet does.
	UUID smbios.UUID

	// Unusable is set if a file that the BMC needs cannot be read.
	Unusable error
}

// systemPath matches the URI that the DMTF's schema gives a ComputerSystem.
var systemPath = regexp.MustCompile(`^/redfish/v1/Systems/[^/]+/?$`)

type login struct{ user, password string }

// outcome is the result of reading a file. Many entries share one file, which is read once.
type outcome[T any] struct {
	value T
	err   error
}

func (l *loader) bmc(key string, written fileBMC) *BMC {
	b := &BMC{URL: l.systemURL(key+".url", written.URL)}
	if written.UUID != "" {
		b.UUID = l.uuid(key+".uuid", written.UUID)
	}
	if written.CredentialsFile == "" {
		l.report.Faultf(key+".credentialsFile", "is missing; it names a file with one line, USER:PASSWORD")
	}
	if written.InsecureSkipVerify && written.CAFile+written.Thumbprint != "" {
		l.report.Faultf(key+".insecureSkipVerify", "would turn off caFile and thumbprint; give it or them")
	}

	account, loginErr := readOnce(l, l.logins, key+".credentialsFile", written.CredentialsFile, parseLogin)
	roots, rootsErr := readOnce(l, l.roots, key+".caFile", written.CAFile, parseRoots)
	b.User = account.user
	b.Password = account.password
	b.Unusable = errors.Join(loginErr, rootsErr)
	b.TLS = &tls.Config{RootCAs: roots, InsecureSkipVerify: written.InsecureSkipVerify}
	if written.Thumbprint != "" {
		var err error
		b.TLS, err = cloudapi.TrustThumbprint(b.URL.Hostname(), roots, written.Thumbprint)
		if err != nil {
			l.report.Faultf(key+".thumbprint", "%w", err)
		}
	}
	return b
}

// systemURL returns an empty URL after a fault. No message repeats the text, which may hold a password.
func (l *loader) systemURL(key, text string) *url.URL {
	parsed, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		l.report.Faultf(key, "must not hold a user or a password; put them in the credentialsFile")
	case err == nil && parsed.Scheme == "http":
		l.report.Faultf(key, "must use https, because every request carries the password")
	case err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || !systemPath.MatchString(parsed.Path) || parsed.RawQuery != "":
		l.report.Faultf(key, "must be the URL of one Redfish system, such as https://bmc.example.com/redfish/v1/Systems/1")
	default:
		host := strings.ToLower(strings.TrimSuffix(parsed.Host, ":443"))
		l.once(key, "BMC "+host+strings.TrimSuffix(parsed.Path, "/"))
		return &url.URL{Scheme: parsed.Scheme, Host: host, Path: parsed.Path, RawPath: parsed.RawPath}
	}
	return &url.URL{}
}

// readOnce returns the parsed content of a file, or the zero value if path is empty.
func readOnce[T any](l *loader, known map[string]outcome[T], key, path string, parse func([]byte) (T, error)) (T, error) {
	result, read := known[path]
	if read || path == "" {
		return result.value, result.err
	}
	located := path
	if !filepath.IsAbs(path) {
		located = filepath.Join(l.directory, path)
	}
	var content []byte
	content, result.err = l.inputs.File(located)
	if result.err == nil {
		result.value, result.err = parse(content)
		if result.err != nil {
			result.err = fmt.Errorf("%s: %w", located, result.err)
		}
	}
	if result.err != nil {
		l.bmcFiles.Faultf(key, "%w", result.err)
	}
	known[path] = result
	return result.value, result.err
}

// parseLogin refuses what is doubtful, since a few wrong passwords lock a BMC's account.
func parseLogin(content []byte) (login, error) {
	text, err := inputs.Text(content)
	if err != nil {
		return login{}, err
	}
	line := strings.Trim(text, "\r\n")
	user, password, _ := strings.Cut(line, ":")
	switch {
	case user == "" || password == "" || strings.ContainsAny(line, "\r\n"):
		return login{}, errors.New("must have one line, USER:PASSWORD")
	case user != strings.TrimSpace(user) || password != strings.TrimSpace(password):
		return login{}, errors.New("has a blank before or after the user or the password; write USER:PASSWORD")
	}
	return login{user: user, password: password}, nil
}

func parseRoots(content []byte) (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(inputs.PEM(content)) {
		return nil, errors.New("holds no PEM certificate")
	}
	return roots, nil
}
