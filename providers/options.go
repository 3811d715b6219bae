package providers

import (
	"context"
	"net/http"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// Options is what a shard gives its backend. Every field but ConfigPath is set.
type Options struct {
	// Shard is the name of the shard.
	Shard string

	// ClusterName is the value of --cluster-name.
	ClusterName string

	// ConfigPath names the shard's file, and is empty if none was given.
	ConfigPath string

	// Inputs reads the configuration and the credentials, during Type.New only.
	Inputs Inputs

	// Warn reports a doubt about the configuration that does not stop the shard.
	Warn func(message string)

	// Disable reports that a faulty part of the configuration has turned off
	// one feature, while the rest of the shard runs.
	Disable func(feature string, cause error)

	// Guard must wrap the transport of every HTTP client that talks to the
	// cloud. It counts calls, and refuses writes unless the shard holds its Lease.
	Guard func(next http.RoundTripper, classify func(*http.Request) Call) http.RoundTripper

	// AdmitScope must accept what an endpoint turned out to be before anything
	// it says is believed and before anything is written to it. Its answer can
	// change and it is cheap, so ask on every use.
	AdmitScope func(endpoint, scope string) error

	// Kube reaches the API server as the shard. It lists only the shard's own
	// Nodes, writes to no other, deletes none, and writes only during a term.
	Kube *rest.Config

	// Clock is the backend's source of time.
	Clock clock.WithTicker
}

// Inputs reads what a backend is built from, and remembers it, so that the
// shard is rebuilt when any of it changes or, if it was absent, appears.
type Inputs interface {
	// File returns a file's content. It refuses files over 1 MiB.
	File(path string) ([]byte, error)

	// Directory returns the files of a directory by name, as a mounted Secret
	// shows them: symbolic links are followed, hidden entries left out.
	// Like File, it wraps fs.ErrNotExist if the path does not exist.
	Directory(path string) (map[string][]byte, error)

	// Secret returns the data of one Kubernetes Secret.
	Secret(ctx context.Context, namespace, name string) (map[string][]byte, error)
}

// Call describes one HTTP request to a cloud.
type Call struct {
	// Operation is a metric label, so it comes from a small fixed set.
	Operation string

	// Write is true if the request changes the cloud. Login and logout do not.
	Write bool
}
