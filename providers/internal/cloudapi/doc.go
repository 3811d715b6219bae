// Package cloudapi holds what every backend needs to talk to its cloud's API.
//
//   - NewClient returns the HTTP client. Its requests are counted in the shard's
//     metrics and pass its write fence. It keeps to the backend's Budget, and
//     honours Retry-After.
//   - TrustThumbprint verifies a server that has a self-signed certificate.
//   - Read, Login and Write declare what a request does. An undeclared request
//     is a write.
//   - Retry repeats a call that failed.
//   - Pages reads a paginated list.
//   - Lazy opens a session once for all callers.
//   - Tokens keeps a bearer token.
//   - AnswerEach and OncePerKey let the queries of a lookup share their reads.
//   - LoginBackoff keeps a wrong password from locking the account.
//
// Hold no lock across a call. To keep callers from making the same costly read, use
// SoftLock. For any other lock that a caller can stop waiting for, use
// semaphore.NewWeighted(1) from golang.org/x/sync.
package cloudapi
