package cloudapi

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

const (
	tokenTimeout = 30 * time.Second

	// tokenMargin is how long before its expiry a token is replaced.
	tokenMargin = time.Minute
)

// Token is a bearer token.
type Token struct {
	Value   string
	Expires time.Time
}

// Tokens keeps the bearer token that all of a backend's requests share. Unlike the
// SDKs' caches, it lets a caller stop waiting for a login. It is safe for concurrent use.
type Tokens struct {
	// Fetch logs in.
	Fetch func(ctx context.Context) (Token, error)

	current Lazy[Token]
}

// Send sends a request with the token. A token that the server refuses is not used again.
func (t *Tokens) Send(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
	token, err := t.get(request.Context())
	if err == nil && time.Until(token.Expires) < tokenMargin {
		t.current.Expire(token)
		token, err = t.get(request.Context())
	}
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token.Value)
	response, err := send()
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		t.current.Expire(token)
	}
	return response, err
}

func (t *Tokens) get(ctx context.Context) (*Token, error) {
	return t.current.Get(ctx, tokenTimeout, func(ctx context.Context, _ *Token) (*Token, error) {
		token, err := t.Fetch(ctx)
		return &token, err
	})
}

// NoProxy is the ClientConfig.Proxy for a metadata server. A proxy would reach its own.
func NoProxy(*http.Request) (*url.URL, error) { return nil, nil }
