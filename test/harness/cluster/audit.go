package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"
)

// AuditEntry is one request in the API server's audit log.
type AuditEntry struct {
	User      string
	UserAgent string
	// Verb is as in RBAC: create, update, patch, delete, get, list, watch.
	Verb        string
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	URI         string
	// Code is the HTTP status. It is zero if the API server was killed first.
	Code     int
	Received time.Time
	// Completed is zero for an open watch, and if the API server was killed first.
	Completed time.Time
	// Body is the object, patch or delete options of a write to a Node, Service,
	// Lease or Event. RBAC refuses a request before its body is read.
	Body json.RawMessage
}

// IsWrite reports whether the request tried to change something, with or
// without success. Asking who a caller is or what it may do changes nothing.
func (e AuditEntry) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, e.Verb) &&
		e.Resource != "tokenreviews" && e.Resource != "subjectaccessreviews" && e.Resource != "selfsubjectaccessreviews"
}

// String describes the request in one line.
func (e AuditEntry) String() string {
	return fmt.Sprintf("%s %s %s %s -> %d", e.Received.Format("15:04:05.000"), e.User, e.Verb, e.URI, e.Code)
}

// AuditQuery selects entries. The zero value selects every write and every
// forbidden request; each field that is set narrows that.
type AuditQuery struct {
	User     string
	Verb     string
	Resource string
	Name     string
	// Forbidden keeps only requests that were answered with 403.
	Forbidden bool
	// Reads adds the requests that are neither writes nor forbidden. A Verb such
	// as "list" implies it.
	Reads bool
}

func (q AuditQuery) selects(e AuditEntry) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	if !is(q.User, e.User) || !is(q.Verb, e.Verb) || !is(q.Resource, e.Resource) || !is(q.Name, e.Name) {
		return false
	}
	return e.Code == http.StatusForbidden || !q.Forbidden && (q.Reads || q.Verb != "" || e.IsWrite())
}

// Audit returns the selected requests since the last Reset, in order of arrival.
// It waits for those in flight, so a write whose effect was seen is included.
// The API server's requests to itself are not logged.
func (c *Cluster) Audit(ctx context.Context, query AuditQuery) ([]AuditEntry, error) {
	if c.audit == nil {
		return nil, errors.New("this cluster was started with NoAudit")
	}
	entries, err := c.audit.settled(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return slices.DeleteFunc(entries, func(e AuditEntry) bool { return !query.selects(e) }), nil
}

// AuditForTest is Audit, but fails the test on an error.
func (c *Cluster) AuditForTest(t testing.TB, query AuditQuery) []AuditEntry {
	t.Helper()
	// The test's own context has ended by the time that cleanups run.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Timeout)
	defer cancel()
	entries, err := c.Audit(ctx, query)
	if err != nil {
		t.Fatal(err)
	}
	return entries
}
