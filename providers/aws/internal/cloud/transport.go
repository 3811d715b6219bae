package cloud

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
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
	client  *http.Client
	handler smithyhttp.ClientHandler
	pacer   *pacer
}

// connect builds the HTTP client with the SDK's TLS settings, such as AWS_CA_BUNDLE.
func (t *transport) connect(sdk aws.Config, opts providers.Options) error {
	resolved, ok := sdk.HTTPClient.(*awshttp.BuildableClient)
	if !ok {
		return fmt.Errorf("the AWS SDK made an HTTP client of the unexpected type %T", sdk.HTTPClient)
	}
	t.client = cloudapi.NewClient(opts, cloudapi.ClientConfig{
		TLS:             resolved.GetTransport().TLSClientConfig,
		Timeout:         requestTimeout,
		IdleConnections: idleConnections,
		HTTP2:           true,
	})
	t.handler = smithyhttp.NewClientHandlerWithOptions(smithyhttp.ClientDoFunc(func(request *http.Request) (*http.Response, error) {
		hideWriteTo(request)
		return t.client.Do(request)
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

// install adds the rate limit and the sending to the Deserialize step, which runs
// once per attempt. The rate limit comes first, where it sees the parsed error.
func (t *transport) install(stack *middleware.Stack) error {
	if err := stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("Pace", t.pacer.limit), middleware.Before); err != nil {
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
	response, metadata, err := t.handler.Handle(declare(ctx), in.Request)
	return middleware.DeserializeOutput{RawResponse: response}, metadata, err
}

// declare tells reads and logins from writes by the name of the SDK's action.
func declare(ctx context.Context) context.Context {
	action, service := middleware.GetOperationName(ctx), middleware.GetServiceID(ctx)
	switch {
	case service == "SSO OIDC", service == "Signin", strings.HasPrefix(action, "AssumeRole"):
		return cloudapi.Login(ctx, action)
	case strings.HasPrefix(action, "Describe"), strings.HasPrefix(action, "Get"), strings.HasPrefix(action, "List"):
		return cloudapi.Read(ctx, action)
	}
	return cloudapi.Write(ctx, action)
}
