package cloud

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/multiccm/multiccm/providers"
)

const (
	requestTimeout  = 30 * time.Second
	idleConnections = 32
)

// transport sends each attempt at an API call through the shard's Guard.
//
// It is middleware, and not an HTTP client, because with a CA bundle the SDK
// accepts only a client of its own, and gives that client to the credential
// chain's STS clients before the caller can wrap it.
type transport struct {
	pool    *http.Transport
	handler smithyhttp.ClientHandler
	pacer   pacer
}

// connect takes over the TLS and proxy settings that the SDK has resolved.
func (t *transport) connect(sdk aws.Config, opts providers.Options) error {
	resolved, ok := sdk.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return fmt.Errorf("the AWS SDK made an HTTP client of the unexpected type %T", sdk.HTTPClient)
	}
	t.pool = resolved.GetTransport()
	t.pool.MaxIdleConnsPerHost = idleConnections
	client := &http.Client{
		Transport: opts.Guard(t.pool, classify),
		Timeout:   requestTimeout,
		// A signed request is good for one host only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.handler = smithyhttp.NewClientHandlerWithOptions(smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
		hideWriteTo(request)
		return client.Do(request)
	}))
	return nil
}

// hideWriteTo avoids a race. The SDK closes a request's body once the answer's
// headers are in, and from then on its WriteTo fails. If net/http is still checking
// for the body's end, it drops the connection, and the SDK repeats a call that worked.
func hideWriteTo(request *http.Request) {
	if request.ContentLength > 0 {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
}

// install adds to the Deserialize step, which runs once per attempt. Its first
// member sees the parsed error, and its last one does the sending.
func (t *transport) install(stack *middleware.Stack) error {
	if err := stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("Pace", t.pacer.pace), middleware.Before); err != nil {
		return err
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("Guard", t.send), middleware.After)
}

func (t *transport) send(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	// Instance metadata and container credentials are local to the host and no
	// part of any service. They keep the SDK's client, with its short timeouts.
	if middleware.GetServiceID(ctx) == "" {
		return next.HandleDeserialize(ctx, in)
	}
	response, metadata, err := t.handler.Handle(ctx, in.Request)
	return middleware.DeserializeOutput{RawResponse: response}, metadata, err
}

func classify(request *http.Request) providers.Call {
	ctx := request.Context()
	action := middleware.GetOperationName(ctx)
	reads := slices.ContainsFunc([]string{"Describe", "Get", "List", "AssumeRole"}, func(verb string) bool {
		return strings.HasPrefix(action, verb)
	})
	logsIn := slices.Contains([]string{"SSO OIDC", "Signin"}, middleware.GetServiceID(ctx))
	return providers.Call{Operation: action, Write: !reads && !logsIn}
}
