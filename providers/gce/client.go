package gce

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	callTimeout     = 20 * time.Second
	concurrentCalls = 8
)

var errGarbled = errors.New("garbled answer")

// apiError is a refusal by Compute Engine.
type apiError struct {
	status  int
	Message string
	Errors  []cause
}

type cause struct{ Reason string }

func (e *apiError) Error() string { return fmt.Sprintf("status %d: %.400s", e.status, e.Message) }

func (e *apiError) Is(target error) bool {
	return target == providers.ErrRejected && e.status == http.StatusUnauthorized
}

// hasReason reports whether Google has refused a call for that reason. The status
// alone says too little: 403 is for missing rights and for throttling alike.
func hasReason(err error, reason string) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && slices.Contains(refusal.Errors, cause{reason})
}

func isPassing(err error) bool {
	refusal, ok := errors.AsType[*apiError](err)
	return ok && (refusal.status == http.StatusTooManyRequests || refusal.status >= http.StatusInternalServerError) || hasReason(err, "rateLimitExceeded")
}

// decode sends a request, and returns its answer or its refusal.
func decode[T any](send func() (*http.Response, error)) (answer T, _ error) {
	response, err := send()
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // The URL may name hundreds of instances.
	}
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var body struct{ Error apiError }
		_ = json.NewDecoder(response.Body).Decode(&body) // A proxy's page has no reason.
		body.Error.status = response.StatusCode
		return answer, &body.Error
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%w: %w", errGarbled, err)
	}
	return answer, nil
}

// request is one call. Its path is below the API's URL.
type request struct {
	operation, method, path string
	query                   url.Values
	body                    []byte
}

// call retries only briefly, because the controllers retry too.
func call[T any](ctx context.Context, b *backend, r request) (answer T, _ error) {
	declare := cloudapi.Write
	if r.method == http.MethodGet {
		declare = cloudapi.Read
	}
	err := cloudapi.Retry{Attempts: 3, Delay: 250 * time.Millisecond, If: isPassing}.Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(declare(ctx, r.operation), callTimeout)
		defer cancel()
		raw, err := http.NewRequestWithContext(ctx, r.method, b.api+r.path+"?"+r.query.Encode(), bytes.NewReader(r.body))
		if err != nil {
			return err
		}
		raw.Header.Set("Content-Type", "application/json")
		answer, err = decode[T](func() (*http.Response, error) {
			return b.tokens.Send(raw, func() (*http.Response, error) { return b.http.Do(raw) })
		})
		return err
	})
	if err != nil {
		return answer, fmt.Errorf("%s: %w", r.operation, err)
	}
	return answer, nil
}

type page[T any] struct {
	Kind          string
	Items         []T
	NextPageToken *string
	Warning       warning
}

type warning struct{ Code string }

// readPage checks the kind, because an empty page has no items at all, and so looks like any other JSON.
func readPage[T any](ctx context.Context, b *backend, operation, path string, query url.Values) (page[T], error) {
	p, err := call[page[T]](ctx, b, request{operation: operation, method: http.MethodGet, path: path, query: query})
	switch {
	case err != nil:
	case !strings.HasSuffix(p.Kind, "List"):
		err = fmt.Errorf("%s: %w: no list", operation, errGarbled)
	case p.Warning.Code != "" && p.Warning.Code != "NO_RESULTS_ON_PAGE":
		err = fmt.Errorf("%s: the list may be partial, as it has the warning %.50s", operation, p.Warning.Code)
	}
	return p, err
}

// list reads every page. fields names the members of an item to send.
func list[T any](ctx context.Context, b *backend, operation, path, filter, fields string) ([]T, error) {
	first := url.Values{"filter": {filter}, "fields": {"kind,nextPageToken,warning,items(" + fields + ")"}}
	return cloudapi.Pages(operation, func(token *string) ([]T, *string, error) {
		query := maps.Clone(first)
		if token != nil {
			query.Set("pageToken", *token)
		}
		p, err := readPage[T](ctx, b, operation, path, query)
		return p.Items, p.NextPageToken, err
	})
}
