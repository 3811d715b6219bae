package providers

import (
	"context"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
)

// Options is what a shard gives its backend. Every field but ConfigPath and
// Previous is set.
type Options struct {
	// Shard is the name of the shard.
	Shard string

	// ClusterName is the value of --cluster-name.
	ClusterName string

	// ClusterID returns an ID that no other cluster has. Mark new cloud objects with
	// it. ClusterName is not unique, because many clusters keep its default.
	// The ID is empty if the shard's role does not allow reading it, and then proves
	// nothing. A cluster that is restored from a backup may have a new one.
	// The first call asks the API server, so Type.New must not make it.
	ClusterID func(ctx context.Context) (string, error)

	// ConfigPath names the shard's file, and is empty if none was given.
	ConfigPath string

	// HasStockCCM is true if --stock-ccm serves the shard's Services, so that the file's keys for those have an effect.
	HasStockCCM bool

	// CloudAllocator is true if the shard gives out podCIDRs as Type.Allocator says.
	CloudAllocator bool

	// Inputs reads the configuration and the credentials, during Type.New only.
	Inputs Inputs

	// Warn reports a problem in the configuration that does not stop the shard.
	Warn func(message string)

	// Disable reports that a faulty part of the configuration has turned off
	// one feature, while the rest of the shard runs.
	Disable func(feature string, cause error)

	// Previous is the backend that this one replaces after a reload, or nil. It
	// may be used during Type.New only.
	Previous Backend

	// KeepPrevious reports that a part of the configuration is faulty, so that
	// one feature goes on with the settings that it had in Previous.
	KeepPrevious func(feature string, cause error)

	// Guard must wrap the transport of every HTTP client that talks to the
	// cloud. It counts calls, and refuses writes unless the shard holds its Lease.
	Guard func(next http.RoundTripper, classify func(*http.Request) Call) http.RoundTripper

	// AdmitScope returns an error if an endpoint reports another scope than the one
	// that the shard has recorded for it. Call it before using the endpoint's answers
	// and before writing to it. Its result can change and it is cheap, so call it every time.
	AdmitScope func(endpoint, scope string) error

	// Kube is the shard's client configuration for the API server. It allows writes
	// only during a leadership term. It may change only the shard's own Nodes, and delete none.
	Kube *rest.Config

	// TermLeft returns how long the leadership term lasts unless the Lease is renewed. It is zero outside a term.
	TermLeft func() time.Duration

	// ReportChild takes what happens to a child process, for the shard's status and metrics.
	ReportChild func(ChildEvent)

	// Clock is the backend's source of time.
	Clock clock.WithTicker
}

// Inputs reads what a backend is built from, and remembers it, so that the
// shard is rebuilt when any of it changes or, if it was absent, appears.
type Inputs interface {
	// File returns a file's content. It refuses files over 1 MiB, pipes and devices.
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
