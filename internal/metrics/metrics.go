// Package metrics declares every metric of multiccm. Each has a shard label and
// none has a label that grows with the cluster. Names and labels are a promise.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
)

const shardLabel = "shard"

// Shard holds the metrics of one shard's configuration, leadership and cloud calls.
type Shard struct {
	Leading         prometheus.Gauge
	Terms           prometheus.Counter
	ConfigValid     prometheus.Gauge
	ConfigLoads     *prometheus.CounterVec
	FeatureDisabled *prometheus.GaugeVec
	EndpointUp      *prometheus.GaugeVec
	Overlaps        prometheus.Gauge

	ChildUp       *prometheus.GaugeVec
	ChildRestarts *prometheus.CounterVec
	ChildRefused  *prometheus.CounterVec

	CloudRequests *prometheus.CounterVec
	CloudDuration *prometheus.HistogramVec
}

// Controllers holds the metrics of one shard's controllers.
type Controllers struct {
	Nodes             *prometheus.GaugeVec
	Deletions         *prometheus.CounterVec
	Brake             prometheus.Gauge
	Problems          *prometheus.GaugeVec
	TaintRemovalDelay prometheus.Observer
	InitialSyncDelay  prometheus.Observer
	FreePodCIDRs      *prometheus.GaugeVec

	RouteSyncs          *prometheus.CounterVec
	LoadBalancerSyncs   prometheus.Counter
	LoadBalancerErrors  prometheus.Counter
	TargetUpdateErrors  prometheus.Counter
	TargetUpdateLatency prometheus.Observer
}

// NewShard registers the metrics of the named shard.
func NewShard(registry prometheus.Registerer, shard string) *Shard {
	return declareShard(newBuilder(registry, shard))
}

// NewControllers registers the metrics of the named shard's controllers.
func NewControllers(registry prometheus.Registerer, shard string) *Controllers {
	return declareControllers(newBuilder(registry, shard))
}

func declareShard(b *builder) *Shard {
	return &Shard{
		Leading: b.gauge("multiccm_shard_leading",
			"1 while this replica acts for the shard.").WithLabelValues(),
		Terms: b.counter("multiccm_shard_terms_total",
			"Times that this replica began to act for the shard.").WithLabelValues(),
		ConfigValid: b.gauge("multiccm_shard_config_valid",
			"1 if the shard's configuration was valid when last read.").WithLabelValues(),
		ConfigLoads: b.counter("multiccm_shard_config_loads_total",
			"Readings of the shard's configuration. The result is success or error.", "result"),
		FeatureDisabled: b.gauge("multiccm_shard_feature_disabled",
			"1 for each feature that bad configuration has turned off.", "feature"),
		EndpointUp: b.gauge("multiccm_endpoint_up",
			"1 if the cloud endpoint passed its last probe.", "endpoint"),
		Overlaps: b.gauge("multiccm_shard_overlaps",
			"Other shards that share a scope with this one.").WithLabelValues(),

		ChildUp: b.gauge("multiccm_stock_ccm_up",
			"1 while a child process of --stock-ccm works, and 0 after it has exited. Only the leader has it.", "child"),
		ChildRestarts: b.counter("multiccm_stock_ccm_restarts_total",
			"Times that such a child has exited by itself.", "child"),
		ChildRefused: b.counter("multiccm_stock_ccm_refused_requests_total",
			"Requests of such a child that the gateway has refused.", "child"),

		CloudRequests: b.counter("multiccm_cloud_requests_total",
			"HTTP requests to the cloud. The result is the status class (2xx, 4xx, 5xx), error for no answer, or fenced for a refused write.",
			"operation", "result"),
		CloudDuration: b.histogram("multiccm_cloud_request_duration_seconds",
			"Time until the cloud's answer began.", prometheus.ExponentialBuckets(0.01, 3, 8), "operation"),
	}
}

func declareControllers(b *builder) *Controllers {
	nodeDelays := prometheus.ExponentialBuckets(1, 4, 6) // The buckets of the stock metrics.
	return &Controllers{
		Nodes: b.gauge("multiccm_nodes",
			"Nodes by state, on the acting replica: running, stopped, missing, waiting (not initialised) or undecided (not yet found).", "state"),
		Deletions: b.counter("multiccm_node_deletions_total",
			"Nodes deleted. The reason is terminated or not_found.", "reason"),
		Brake: b.gauge("multiccm_deletion_brake",
			"1 while the shard doubts its view of a scope, and deletes no Node there whose machine is merely missing.").WithLabelValues(),
		Problems: b.gauge("multiccm_problems",
			"Objects that a controller cannot bring into the wanted state. The reason is that of their Warning Events, or Waiting while a wait is still normal.",
			"controller", "reason"),
		TaintRemovalDelay: b.histogram("node_controller_cloud_provider_taint_removal_delay_seconds",
			"Time from a Node's creation until its uninitialized taint was lifted.", nodeDelays).WithLabelValues(),
		InitialSyncDelay: b.histogram("node_controller_initial_node_sync_delay_seconds",
			"Time from a Node's creation until it was fully initialised.", nodeDelays).WithLabelValues(),
		FreePodCIDRs: b.gauge("multiccm_pod_cidrs_free",
			"podCIDRs that a range of --pod-cidr has left to give out.", "pool"),

		RouteSyncs: b.counter("route_controller_route_sync_total",
			"Passes over the routes. The trigger is periodic or node_change, and the outcome is noop, changed or error.", "trigger", "outcome"),
		LoadBalancerSyncs: b.counter("service_controller_loadbalancer_sync_total",
			"Times that a load balancer was compared with its Service or its Nodes.").WithLabelValues(),
		LoadBalancerErrors: b.counter("multiccm_load_balancer_errors_total",
			"Attempts to find, configure or delete a load balancer that failed.").WithLabelValues(),
		TargetUpdateErrors: b.counter("service_controller_nodesync_error_total",
			"Updates of a load balancer's targets that failed.").WithLabelValues(),
		TargetUpdateLatency: b.histogram("service_controller_update_loadbalancer_host_latency_seconds",
			"Time to update one load balancer's targets.", prometheus.ExponentialBuckets(1, 2, 15)).WithLabelValues(),
	}
}

// Flag returns 1 for true and 0 for false, for a gauge.
func Flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
