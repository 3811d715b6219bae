package ec2double

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// Metadata is the instance metadata service (IMDSv2) of one host, on 127.0.0.1.
type Metadata struct {
	url  string
	http *http.Server

	mu       sync.Mutex
	account  *Account
	instance Instance
	paths    []string
}

// StartMetadata starts a service that answers 404 until Attach is called.
func StartMetadata() (*Metadata, error) {
	m := &Metadata{}
	var err error
	m.url, m.http, err = serve(http.HandlerFunc(m.handle))
	return m, err
}

// StartMetadataForTest starts a service that is closed when the test ends.
func StartMetadataForTest(t testing.TB) *Metadata {
	t.Helper()
	m, err := StartMetadata()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

// Attach makes the host an instance whose role has the account's keys. The keys
// expire as they are served, so an SDK asks each time and sees a later Attach.
func (m *Metadata) Attach(account *Account, instance Instance) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.account, m.instance = account, instance
}

// URL returns the endpoint.
func (m *Metadata) URL() string { return m.url }

// Env returns the entries that turn instance metadata on and point it here.
func (m *Metadata) Env() []string {
	return []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + m.url, "AWS_EC2_METADATA_DISABLED=false"}
}

// Paths returns the paths that have been asked for, oldest first.
func (m *Metadata) Paths() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.paths)
}

// Close drops every connection.
func (m *Metadata) Close() { _ = m.http.Close() }

func (m *Metadata) handle(w http.ResponseWriter, r *http.Request) {
	const token, tokenTTL = "simulated-metadata-token", "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paths = append(m.paths, r.URL.Path)

	switch body, found := m.content(r.URL.Path); {
	case r.Method == http.MethodPut && r.URL.Path == "/latest/api/token":
		w.Header().Set(tokenTTL, r.Header.Get(tokenTTL))
		_, _ = io.WriteString(w, token)
	case r.Header.Get("X-Aws-Ec2-Metadata-Token") != token:
		w.WriteHeader(http.StatusUnauthorized)
	case !found:
		http.NotFound(w, r)
	default:
		_, _ = io.WriteString(w, body)
	}
}

func (m *Metadata) content(path string) (string, bool) {
	a := m.account
	if a == nil {
		return "", false
	}
	body, found := map[string]string{
		"/latest/meta-data/instance-id":                 m.instance.ID,
		"/latest/meta-data/placement/region":            a.Region,
		"/latest/meta-data/placement/availability-zone": m.instance.Zone,
		"/latest/meta-data/iam/security-credentials/":   "host",
		"/latest/meta-data/iam/security-credentials/host": fmt.Sprintf(
			`{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":%q,"Token":"simulated-token","Expiration":%q}`,
			a.AccessKey, a.SecretKey, time.Now().UTC().Format(time.RFC3339)),
		"/latest/dynamic/instance-identity/document": fmt.Sprintf(
			`{"accountId":%q,"region":%q,"availabilityZone":%q,"instanceId":%q}`, a.Account, a.Region, m.instance.Zone, m.instance.ID),
	}[path]
	return body, found
}
