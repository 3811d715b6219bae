package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	callTimeout     = 20 * time.Second
	concurrentCalls = 8
)

// client calls Azure Resource Manager.
type client struct {
	origin   string
	pipeline runtime.Pipeline
	tokens   cloudapi.Tokens
}

// connect returns a client. It logs in at its first call.
func (b *backend) connect(ctx context.Context, _ *client) (*client, error) {
	at := b.site
	var err error
	if b.discoveryURL != "" {
		if at, err = b.discover(ctx); err != nil {
			return nil, fmt.Errorf("resourceManagerEndpoint: %w", err)
		}
	}
	credential, err := b.credential(at)
	if err != nil {
		return nil, fmt.Errorf("logging in: %w", err)
	}
	c := &client{origin: strings.TrimRight(at.resourceManager, "/")}
	c.tokens.Fetch = func(ctx context.Context) (cloudapi.Token, error) { return fetchToken(ctx, credential, at.audience) }
	c.pipeline = b.newPipeline(c)
	return c, nil
}

// newPipeline retries only briefly, because the controllers retry too.
func (b *backend) newPipeline(perCall ...policy.Policy) runtime.Pipeline {
	return runtime.NewPipeline("multiccm", "v1", runtime.PipelineOptions{PerCall: perCall}, &policy.ClientOptions{
		Transport: b.http,
		Retry:     policy.RetryOptions{MaxRetries: 2, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 10 * time.Second},
	})
}

// discover asks a Resource Manager which clouds it knows.
func (b *backend) discover(ctx context.Context) (site, error) {
	type described struct {
		Name, ResourceManager string
		Authentication        struct {
			Audiences     []string
			LoginEndpoint string
		}
	}
	anonymous := &client{origin: b.discoveryURL, pipeline: b.newPipeline()}
	clouds, err := read[[]described](ctx, anonymous, "GetEndpoints", b.discoveryURL+"/metadata/endpoints?api-version=2019-05-01")
	if err != nil {
		return site{}, err
	}
	for _, c := range clouds {
		named := b.cloudName == "" || strings.EqualFold(c.Name, b.cloudName) || b.site.resourceManager == strings.TrimRight(c.ResourceManager, "/")
		if named && len(c.Authentication.Audiences) > 0 {
			return site{cmp.Or(c.ResourceManager, b.discoveryURL), c.Authentication.Audiences[0], cmp.Or(c.Authentication.LoginEndpoint, b.site.login)}, nil
		}
	}
	return site{}, fmt.Errorf("it does not list the cloud %.50q", b.cloudName)
}

// Do is the policy that adds the token. An answer may link to any URL, so it checks where the request goes.
func (c *client) Do(request *policy.Request) (*http.Response, error) {
	target := request.Raw().URL
	origin, err := url.Parse(c.origin)
	if err != nil || target.Scheme != origin.Scheme || !strings.EqualFold(strings.TrimSuffix(target.Host, ":443"), strings.TrimSuffix(origin.Host, ":443")) {
		return nil, fmt.Errorf("an answer links to another host, %.100s", target.Host)
	}
	return c.tokens.Send(request.Raw(), request.Next)
}

func (c *client) link(k kind, id string, query url.Values) string {
	all := url.Values{"api-version": {k.version}}
	maps.Copy(all, query)
	return c.origin + (&url.URL{Path: id, RawQuery: all.Encode()}).String()
}

// apiError is a refusal by Resource Manager.
type apiError struct {
	status        int
	Code, Message string
}

func (e *apiError) Error() string {
	return fmt.Sprintf("status %d, %.100s: %.400s", e.status, e.Code, e.Message)
}

func (e *apiError) Is(target error) bool {
	return target == providers.ErrRejected && e.status == http.StatusUnauthorized
}

// refusalOf returns nil for a success.
func refusalOf(response *http.Response) error {
	if response.StatusCode/100 == 2 {
		return nil
	}
	var body struct{ Error apiError }
	_ = runtime.UnmarshalAsJSON(response, &body) // A proxy's page has no code.
	body.Error.status = response.StatusCode
	return &body.Error
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal.Code
	}
	return ""
}

// isAbsent is true if Azure says that a resource, its parent or its group does not exist.
// Missing rights give another status, and an unknown subscription another code.
func isAbsent(err error) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && refusal.status == http.StatusNotFound &&
		slices.Contains([]string{"ResourceNotFound", "NotFound", "ParentResourceNotFound", "ResourceGroupNotFound"}, refusal.Code)
}

func read[T any](ctx context.Context, c *client, operation, link string) (answer T, _ error) {
	request, err := runtime.NewRequest(cloudapi.Read(ctx, operation), http.MethodGet, link)
	if err != nil {
		return answer, fmt.Errorf("%s: %w", operation, err)
	}
	response, err := c.pipeline.Do(request)
	if err == nil {
		defer response.Body.Close()
		err = refusalOf(response)
	}
	if err == nil {
		err = runtime.UnmarshalAsJSON(response, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("%s: %w", operation, err)
	}
	return answer, nil
}

// get reads one resource.
func get[T identified](ctx context.Context, c *client, k kind, id string, query url.Values) (T, error) {
	operation := "Get" + k.name
	answer, err := read[T](ctx, c, operation, c.link(k, id, query))
	if err == nil && answer.key() == "" {
		err = fmt.Errorf("%s: garbled answer: no ID", operation)
	}
	return answer, err
}

// list reads every page of a collection, and returns the resources by their keys.
func list[T identified](ctx context.Context, c *client, k kind, collection string, query url.Values) (map[string]T, error) {
	type page struct {
		Value    []T
		NextLink *string
	}
	operation := "List" + k.name + "s"
	all, err := cloudapi.Pages(operation, func(next *string) ([]T, *string, error) {
		p, err := read[page](ctx, c, operation, *cmp.Or(next, new(c.link(k, collection, query))))
		if err == nil && p.Value == nil {
			err = fmt.Errorf("%s: garbled answer: no list", operation)
		}
		return p.Value, p.NextLink, err
	})
	byKey := make(map[string]T, len(all))
	for _, item := range all {
		byKey[item.key()] = item
	}
	return byKey, err
}
