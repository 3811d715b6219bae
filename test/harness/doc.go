// Package harness holds the servers, doubles and fixtures that this repository's
// tests, demo and benchmarks run against. It serves only those: it is no part of
// the product or of its API, and it changes without notice.
//
// Every server in it listens on 127.0.0.1, and none needs a cloud account.
package harness
