package faultproxy

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Fault answers a call in the server's place. An error cuts the connection.
type Fault func(Exchange) (*http.Response, error)

// Exchange is a call as a Fault sees it.
type Exchange struct {
	// Call is the call as it arrived.
	Call Call
	// Request is the outgoing request. Its context ends when the client leaves.
	Request *http.Request
	// Forward sends a request on, through any younger rules, to the server.
	Forward func(*http.Request) (*http.Response, error)
	// Removed is closed when the rule is removed.
	Removed <-chan struct{}
}

// wrap puts the Fault, which may be nil, in front of next.
func (f Fault) wrap(call Call, removed <-chan struct{}, next roundTripper) roundTripper {
	if f == nil {
		return next
	}
	return func(req *http.Request) (*http.Response, error) {
		return f(Exchange{Call: call, Request: req, Forward: next, Removed: removed})
	}
}

var errCut = errors.New("connection cut by a rule")

// hold waits for the timer, which may be nil, or for the rule's removal.
func (e Exchange) hold(timer <-chan time.Time) error {
	select {
	case <-timer:
	case <-e.Removed:
	case <-e.Request.Context().Done():
	}
	return e.Request.Context().Err()
}

// fetch forwards the request and reads the whole answer.
func (e Exchange) fetch() (*http.Response, []byte, error) {
	resp, err := e.Forward(e.Request)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, body, err
}

// Delay holds a call for d before forwarding it.
func Delay(d time.Duration) Fault {
	return func(e Exchange) (*http.Response, error) {
		if err := e.hold(time.After(d)); err != nil {
			return nil, err
		}
		return e.Forward(e.Request)
	}
}

// Hang holds a call until the rule is removed, then forwards it, unless the
// client has given up.
func Hang() Fault {
	return func(e Exchange) (*http.Response, error) {
		if err := e.hold(nil); err != nil {
			return nil, err
		}
		return e.Forward(e.Request)
	}
}

// HangAfter forwards a call and holds its answer until the rule is removed, so
// the client gets an answer that may have gone stale.
func HangAfter() Fault {
	return func(e Exchange) (*http.Response, error) {
		resp, body, err := e.fetch()
		if err == nil {
			err = e.hold(nil)
		}
		if err != nil {
			return nil, err
		}
		return withBody(resp, body), nil
	}
}

// CutBefore drops the connection. The server never sees the call.
func CutBefore() Fault {
	return func(Exchange) (*http.Response, error) { return nil, errCut }
}

// CutAfter lets the server act, then drops the connection with no answer.
func CutAfter() Fault {
	return func(e Exchange) (*http.Response, error) {
		_, _, err := e.fetch()
		return nil, errors.Join(errCut, err)
	}
}

// Reply answers in the server's place.
func Reply(status int, contentType, body string) Fault {
	return func(e Exchange) (*http.Response, error) {
		header := http.Header{"Content-Type": {contentType}}
		return withBody(&http.Response{StatusCode: status, Header: header, Request: e.Request}, []byte(body)), nil
	}
}

// EC2Error answers with an error in EC2's format.
func EC2Error(status int, code, message string) Fault {
	return Reply(status, "text/xml", fmt.Sprintf(
		"<Response><Errors><Error>%s</Error></Errors><RequestID>faultproxy</RequestID></Response>",
		codeAndMessage(code, message)))
}

// EC2Throttle answers as EC2 does when the account's request bucket is empty.
func EC2Throttle() Fault {
	return EC2Error(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
}

// ELBError answers with an error in the format of both ELB APIs and of STS.
func ELBError(status int, code, message string) Fault {
	return Reply(status, "text/xml", fmt.Sprintf(
		"<ErrorResponse><Error><Type>Sender</Type>%s</Error><RequestId>faultproxy</RequestId></ErrorResponse>",
		codeAndMessage(code, message)))
}

// ELBThrottle answers as the ELB APIs do above their rate limit.
func ELBThrottle() Fault { return ELBError(http.StatusBadRequest, "Throttling", "Rate exceeded") }

func codeAndMessage(code, message string) string {
	return fmt.Sprintf("<Code>%s</Code><Message>%s</Message>", html.EscapeString(code), html.EscapeString(message))
}

// EditRequest lets edit change the request's URL and headers in place, and
// return the body to forward.
func EditRequest(edit func(req *http.Request, body []byte) []byte) Fault {
	return func(e Exchange) (*http.Response, error) {
		body, err := io.ReadAll(e.Request.Body)
		if err != nil {
			return nil, err
		}
		setBody(e.Request, edit(e.Request, body))
		return e.Forward(e.Request)
	}
}

// EditForm lets edit change a form-encoded body, such as an AWS query's.
func EditForm(edit func(form url.Values)) Fault {
	return EditRequest(func(_ *http.Request, body []byte) []byte {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return body
		}
		edit(form)
		return []byte(strings.ReplaceAll(form.Encode(), "+", "%20"))
	})
}

// RewriteResponse lets rewrite change the answer's status and headers in place,
// and return the body to send.
func RewriteResponse(rewrite func(resp *http.Response, body []byte) []byte) Fault {
	return func(e Exchange) (*http.Response, error) {
		resp, body, err := e.fetch()
		if err != nil {
			return nil, err
		}
		return withBody(resp, rewrite(resp, body)), nil
	}
}

func setBody(req *http.Request, body []byte) {
	req.ContentLength, req.TransferEncoding = int64(len(body)), nil
	req.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	req.Body, _ = req.GetBody()
}

func withBody(resp *http.Response, body []byte) *http.Response {
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return resp
}
