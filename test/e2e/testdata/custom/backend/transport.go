// Package providertest is a user's backend, copied from the example in the package of
// that name. The test adds cloud.go and cloud_backend.go from a release.
package providertest

import "net/http"

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
