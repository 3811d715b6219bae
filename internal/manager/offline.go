package manager

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
)

var errOffline = errors.New("nothing is read over the network")

type offlineTransport struct{}

func (offlineTransport) RoundTrip(*http.Request) (*http.Response, error) { return nil, errOffline }

// CheckOffline is the part of Preflight that needs neither the cluster nor the cloud.
// A Secret that the file names cannot be read, which is no fault.
func CheckOffline(ctx context.Context, config Config, shard ShardConfig) PreflightResult {
	var result PreflightResult
	kube := &rest.Config{Host: "offline.invalid", Transport: offlineTransport{}}
	tracker := inputs.NewTracker(kubernetes.NewForConfigOrDie(kube).CoreV1())
	shard.Type = RecoverPanics(shard.Type)
	b, err := newBackend(ctx, config, shard, backendEnv{
		inputs: tracker,
		warn:   func(message string) { result.Warnings = append(result.Warnings, message) },
		guard: func(http.RoundTripper, func(*http.Request) providers.Call) http.RoundTripper {
			return offlineTransport{}
		},
		kube:  kube,
		node:  func(string) *v1.Node { return nil },
		peers: func() sharding.Peers { return nil },
	})
	result.Secrets = tracker.Secrets()
	if err != nil {
		result.Health.ConfigError = withoutOfflineFaults(err.Error())
		return result
	}
	defer b.retire(ctx)
	result.Health.Disabled = map[string]string{}
	for feature, cause := range b.disabled {
		if cause := withoutOfflineFaults(cause); cause != "" {
			result.Health.Disabled[feature] = cause
		}
	}
	return result
}

// withoutOfflineFaults takes a list of faults, one on each line.
func withoutOfflineFaults(faults string) string {
	lines := slices.DeleteFunc(strings.Split(faults, "\n"), func(line string) bool { return strings.Contains(line, errOffline.Error()) })
	return strings.Join(lines, "\n")
}
