package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers/internal/configfile"
)

const (
	defaultSecretsDirectory = "/etc/cloud/secrets"
	serviceAccountToken     = "/var/run/secrets/kubernetes.io/serviceaccount/token"
)

// Credentials are one of three ways to log in: a session manager, a
// certificate, or else a password.
type Credentials struct {
	User, Password string

	Certificate *tls.Certificate

	// Without a ManagerToken, the one in ManagerTokenFile is sent.
	ManagerURL, ManagerToken, ManagerTokenFile string

	// Missing says why there are none. The other fields are then empty.
	Missing error
}

// credentialSource is a Secret, or a directory that one is mounted on.
type credentialSource struct {
	name   string
	byHost map[string]Credentials
	// notText holds, by host, a key whose value cannot be decoded.
	notText map[string]string
	// unreadable is true if reading failed. That fault has been reported already.
	unreadable bool
	// absent is set if the Secret does not exist.
	absent *missingLogin
}

// credentialSources reads each source once, and only if an entry uses it.
type credentialSources struct {
	*loader
	read map[string]*credentialSource
	// missing has an item for each vCenter that has no login.
	missing []*missingLogin
}

// missingLogin is a fault at a key that stops one vCenter, and not the shard.
type missingLogin struct {
	key   string
	cause error
}

func (c *credentialSources) without(login *missingLogin) Credentials {
	c.missing = append(c.missing, login)
	return Credentials{Missing: fmt.Errorf("%s: %w", login.key, login.cause)}
}

// requireOneLogin makes the missing logins faults if no vCenter has a login, or if the
// configuration is refused anyway.
func (c *credentialSources) requireOneLogin(vcenters int) {
	if len(c.missing) < vcenters && c.report.Err() == nil {
		return
	}
	for _, login := range c.missing {
		c.report.Faultf(login.key, "%w", login.cause)
	}
}

func newCredentialSources(l *loader) *credentialSources {
	return &credentialSources{loader: l, read: map[string]*credentialSource{}}
}

// forEntry returns a vCenter's credentials from the first source that exists: its
// own Secret, the secrets directory, the global Secret. Those in the file are
// used if there is no source, or if it does not have the host.
func (c *credentialSources) forEntry(ctx context.Context, entry namedEntry, host string) Credentials {
	inline := Credentials{User: entry.User, Password: entry.Password}
	source := c.secret(ctx, entry)
	if source == nil {
		source = c.directory()
	}
	if source == nil {
		source = c.secret(ctx, namedEntry{vcenterEntry: c.file.Global.vcenterEntry, section: c.section("Global")})
	}
	if source == nil {
		return c.check(entry, inline, "set user and password, or name a Secret or an existing secrets directory")
	}
	if source.absent != nil {
		return c.without(source.absent)
	}
	if source.unreadable {
		return Credentials{}
	}
	if key, found := source.notText[strings.ToLower(host)]; found {
		c.report.Faultf(entry.section, "the key %q of %s is not valid UTF-8; save it as UTF-8", key, source.name)
		return Credentials{}
	}
	stored, found := source.byHost[strings.ToLower(host)]
	if !found {
		stored = inline
	}
	return c.check(entry, stored, source.name+" needs both "+host+".username and "+host+".password, or one of the other forms")
}

// check completes credentials, or reports why they cannot work.
func (c *credentialSources) check(entry namedEntry, login Credentials, remedy string) Credentials {
	switch {
	case login.ManagerURL != "":
		login.ManagerTokenFile = serviceAccountToken
		if u, err := url.Parse(login.ManagerURL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
			c.report.Faultf(entry.section, "its vc-session-manager-url is not an HTTP or HTTPS URL")
		}
	case login.User == "" || login.Password == "":
		return c.without(&missingLogin{entry.section, fmt.Errorf("has no complete credentials: %s", remedy)})
	case strings.Contains(login.User, "-----BEGIN "):
		certificate, err := tls.X509KeyPair([]byte(login.User), []byte(login.Password))
		if err != nil { // Its text may quote the key.
			c.report.Faultf(entry.section, "its user is a PEM block, but user and password are not a certificate and its key")
		}
		return Credentials{Certificate: &certificate}
	}
	return login
}

// secret returns the Secret that an entry names, or nil if it names none.
func (c *credentialSources) secret(ctx context.Context, entry namedEntry) *credentialSource {
	namespace, name := strings.TrimSpace(entry.SecretNamespace), strings.TrimSpace(entry.SecretName)
	key := c.entryKey(entry, "SecretName")
	if namespace == "" || name == "" {
		if namespace != name {
			c.report.Warnf(key, "the Secret is not used, because it needs both a name and a namespace")
		}
		return nil
	}
	return c.load(key, "Secret "+namespace+"/"+name, func() (map[string][]byte, error) {
		return c.inputs.Secret(ctx, namespace, name)
	})
}

// errNoSource marks a source whose absence is no fault.
var errNoSource = errors.New("no such source")

// directory returns the secrets directory, or nil if it does not exist.
func (c *credentialSources) directory() *credentialSource {
	named := strings.TrimSpace(c.file.Global.SecretsDirectory)
	path := cmp.Or(named, defaultSecretsDirectory)
	key := c.section("Global") + "." + configfile.Spelling[globalSection](c.ini, "SecretsDirectory")
	return c.load(key, "directory "+path, func() (map[string][]byte, error) {
		files, err := c.inputs.Directory(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return files, err
		}
		if named != "" {
			c.report.Warnf(key, "%s does not exist, so it is not used", path)
		}
		return nil, errNoSource
	})
}

func (c *credentialSources) load(key, name string, read func() (map[string][]byte, error)) *credentialSource {
	if source, done := c.read[name]; done {
		return source
	}
	var source *credentialSource
	if data, err := read(); err == nil {
		source = &credentialSource{name: name, byHost: map[string]Credentials{}, notText: map[string]string{}}
		for _, stray := range source.parse(data) {
			c.report.Warnf(key, "the key %q of %s belongs to no server, and is ignored", stray, name)
		}
	} else if apierrors.IsNotFound(err) {
		source = &credentialSource{name: name, absent: &missingLogin{key, fmt.Errorf("read %s: %w", name, err)}}
	} else if !errors.Is(err, errNoSource) {
		source = &credentialSource{name: name, unreadable: true}
		c.report.Faultf(key, "read %s: %w", name, err)
	}
	c.read[name] = source
	return source
}

// parse sorts the keys of a Secret by lower-case host, and returns those that
// belong to none.
func (s *credentialSource) parse(data map[string][]byte) (unknown []string) {
	texts, errs := map[string]string{}, map[string]error{}
	for key, raw := range data {
		texts[key], errs[key] = inputs.Text(raw)
	}
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		host, part, value := readSecretKey(texts, key)
		host = strings.ToLower(hostOf(host))
		login := s.byHost[host]
		switch part {
		case "username":
			login.User = strings.TrimSpace(value)
		case "password":
			login.Password = value
		case "vc-session-manager-url":
			login.ManagerURL = strings.TrimSpace(value)
		case "vc-session-manager-token":
			login.ManagerToken = strings.TrimSpace(value)
		case "server":
		default:
			unknown = append(unknown, key)
			continue
		}
		s.byHost[host] = login
		if errs[key] != nil {
			s.notText[host] = key
		}
	}
	return unknown
}

// readSecretKey takes apart "password_X", whose host is the value of
// "server_X", or else "HOST.password". As in the stock CPI, only the second form
// trims a line end.
func readSecretKey(data map[string]string, key string) (host, part, value string) {
	part, suffix, _ := strings.Cut(key, "_")
	if server, ok := data["server_"+suffix]; ok && suffix != "" {
		return server, part, data[key]
	}
	dot := strings.LastIndex(key, ".")
	if dot < 0 {
		return "", "", ""
	}
	return key[:dot], key[dot+1:], inputs.TrimLineEnd(data[key])
}
