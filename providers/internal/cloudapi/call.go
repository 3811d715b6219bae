package cloudapi

import (
	"context"
	"net/http"

	"github.com/multiccm/multiccm/providers"
)

// undeclaredOperation is the metric label of a request that nothing has declared.
const undeclaredOperation = "Other"

type callKey struct{}

// Read declares that the requests made with the returned context change nothing
// in the cloud, so that standbys and dry runs may send them. Use the context for
// that one call only. operation is a metric label, so it comes from a small fixed set.
func Read(ctx context.Context, operation string) context.Context {
	return context.WithValue(ctx, callKey{}, providers.Call{Operation: operation})
}

// Login is Read for a request that opens, closes or cleans up the caller's own
// session, or that fetches a token.
func Login(ctx context.Context, operation string) context.Context {
	return Read(ctx, operation)
}

// Write names a request that changes the cloud. The write fence refuses it
// unless the shard holds its Lease.
func Write(ctx context.Context, operation string) context.Context {
	return context.WithValue(ctx, callKey{}, providers.Call{Operation: operation, Write: true})
}

// declaredCall treats an undeclared request as a write, so that a forgotten
// declaration cannot get a change past the write fence.
func declaredCall(request *http.Request) providers.Call {
	if call, ok := request.Context().Value(callKey{}).(providers.Call); ok {
		return call
	}
	return providers.Call{Operation: undeclaredOperation, Write: true}
}

// LoginClient returns a client that shares the connections of client, and that
// declares every request a Login. It is for an SDK's credential provider that
// takes no context. Give it to nothing else.
func LoginClient(client *http.Client, operation string) *http.Client {
	return &http.Client{
		Transport: loginTransport{next: client.Transport, operation: operation},
		Timeout:   client.Timeout,
	}
}

type loginTransport struct {
	next      http.RoundTripper
	operation string
}

func (t loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(request.WithContext(Login(request.Context(), t.operation)))
}
