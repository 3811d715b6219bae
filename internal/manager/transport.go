package manager

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding/lease"
)

// newElector gives Leases a connection of their own and no rate limit, so that
// no burst of Node writes can come between a leader and its renewal.
func newElector(kube *rest.Config, election Election) (*lease.Elector, error) {
	kube = rest.CopyConfig(kube)
	kube.QPS = -1
	// client-go shares a connection among clients, unless one has its own dialer.
	kube.Dial = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	client, err := kubernetes.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a client for Leases: %w", err)
	}
	informer, err := lease.NewInformer(client, election.Namespace)
	if err != nil {
		return nil, err
	}
	return &lease.Elector{
		Leases:   client.CoordinationV1().Leases(election.Namespace),
		Informer: informer,
		Identity: election.Identity,
		Timing:   election.Timing,
	}, nil
}

// fenced returns a copy of kube whose writes must pass the fence.
func fenced(kube *rest.Config, fence *lease.Fence) *rest.Config {
	kube = rest.CopyConfig(kube)
	kube.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return fence.Transport(next, func(req *http.Request) bool { return req.Method != http.MethodGet })
	})
	return kube
}

// connect makes the shard's fenced client. Its user agent names the shard, for audit logs.
func (s *shard) connect() (err error) {
	kube := fenced(s.manager.Kube, &s.fence)
	kube.UserAgent += " shard/" + string(s.Name)
	if kube.QPS > 0 {
		// All of the shard's clients share one limit.
		kube.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(kube.QPS, max(kube.Burst, 1))
	}
	s.kube = kube
	s.client, err = kubernetes.NewForConfig(kube)
	if err != nil {
		return fmt.Errorf("creating a Kubernetes client for shard %s: %w", s.Name, err)
	}
	return nil
}

// guard implements providers.Options.Guard.
func (s *shard) guard(next http.RoundTripper, classify func(*http.Request) providers.Call) http.RoundTripper {
	return &meteredTransport{
		next:     s.fence.Transport(next, func(req *http.Request) bool { return classify(req).Write }),
		classify: classify,
		metrics:  s.metrics,
	}
}

// meteredTransport counts and times the requests to a cloud.
type meteredTransport struct {
	next     http.RoundTripper
	classify func(*http.Request) providers.Call
	metrics  *metrics.Shard
}

func (t *meteredTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	operation, start := t.classify(req).Operation, time.Now()
	response, err := t.next.RoundTrip(req)
	result := "error"
	switch {
	case err == nil:
		result = strconv.Itoa(response.StatusCode/100) + "xx"
		t.metrics.CloudDuration.WithLabelValues(operation).Observe(time.Since(start).Seconds())
	case errors.Is(err, lease.ErrFenced):
		result = "fenced"
	}
	t.metrics.CloudRequests.WithLabelValues(operation, result).Inc()
	return response, err
}
