package faultproxy

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Call is one request that reached a Proxy. Treat its maps and Body as read-only.
type Call struct {
	// Operation is the AWS query Action, the SOAP method, or else "METHOD /path".
	Operation string
	// Caller is the AWS access key, the vCenter session, or else the User-Agent.
	Caller string
	Method string
	Path   string
	Header http.Header
	// Form holds the query and a form-encoded body.
	Form url.Values
	// Body is what the client sent, before any rule edited it.
	Body []byte

	Received time.Time
	// Completed is zero while the call is in flight.
	Completed time.Time
	// Status is zero until there is an answer, and for ever if the call was cut.
	Status int
	// Forwarded reports whether the call was sent on to the server.
	Forwarded bool
}

// Calls returns the calls so far, oldest first: those of the given operations,
// or all if none is given. Calls in flight are included.
func (p *Proxy) Calls(operations ...string) []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	var calls []Call
	for _, call := range p.calls {
		if len(operations) == 0 || slices.Contains(operations, call.Operation) {
			calls = append(calls, *call)
		}
	}
	return calls
}

// Count returns the number of calls that [Proxy.Calls] would return.
func (p *Proxy) Count(operations ...string) int { return len(p.Calls(operations...)) }

// Counts returns the number of calls by operation.
func (p *Proxy) Counts() map[string]int {
	counts := map[string]int{}
	for _, call := range p.Calls() {
		counts[call.Operation]++
	}
	return counts
}

// ResetCalls forgets the calls so far. Rules stay.
func (p *Proxy) ResetCalls() { p.update(func() { p.calls = nil }) }

func describe(r *http.Request, body []byte, received time.Time) *Call {
	form := r.URL.Query()
	if strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		posted, _ := url.ParseQuery(string(body)) // Refusing a bad form is the server's job.
		for key, values := range posted {
			form[key] = append(form[key], values...)
		}
	}
	return &Call{
		Operation: cmp.Or(form.Get("Action"), soapMethod(body), r.Method+" "+r.URL.Path),
		Caller:    caller(r),
		Method:    r.Method,
		Path:      r.URL.Path,
		Header:    r.Header.Clone(),
		Form:      form,
		Body:      body,
		Received:  received,
	}
}

// soapMethod names the first element in a SOAP Body, or returns "".
func soapMethod(body []byte) string {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		return ""
	}
	decoder := xml.NewDecoder(bytes.NewReader(body))
	inBody := false
	for {
		token, err := decoder.RawToken()
		if err != nil {
			return ""
		}
		if element, ok := token.(xml.StartElement); ok {
			if inBody {
				return element.Name.Local
			}
			inBody = element.Name.Local == "Body"
		}
	}
}

func caller(r *http.Request) string {
	if _, credential, ok := strings.Cut(r.Header.Get("Authorization"), "Credential="); ok {
		accessKey, _, _ := strings.Cut(credential, "/")
		return accessKey
	}
	if cookie, err := r.Cookie("vmware_soap_session"); err == nil {
		return cookie.Value
	}
	return cmp.Or(r.Header.Get("Vmware-Api-Session-Id"), r.UserAgent())
}
