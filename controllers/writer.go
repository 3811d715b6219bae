package controllers

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/multiccm/multiccm/controllers/internal/nodestore"
	"github.com/multiccm/multiccm/controllers/internal/service"
	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/internal/dryrun"
	"github.com/multiccm/multiccm/internal/metrics"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// Writer is where all output of one shard's controllers goes: changes to the
// cloud, writes to Nodes and Services, Events and metrics. The choice of Writer
// is the only difference between a real run and a dry run.
type Writer struct {
	dryRun       bool
	applier      dryrun.Applier
	newNodeStore func(*nodestore.Cache) *nodestore.Store
	services     service.Writer
	events       record.EventSink
	metrics      *metrics.Controllers

	// These are what Publish adds to the shard's health report. noMachine is nil between terms.
	problems  shardstatus.Problems
	brake     atomic.Int32
	noMachine atomic.Pointer[func() []string]
}

// Publish adds what the controllers cannot do, the state of the deletion brake and the
// answers for Static shards to the health report in the annotations of the shard's Lease.
func (w *Writer) Publish(annotations map[string]string) {
	health := shardstatus.ReadHealth(annotations)
	health.Problems = w.problems.List()
	health.Brake = deletion.Brake(w.brake.Load()).Explain()
	health.NoMachine = []string{}
	if answers := w.noMachine.Load(); answers != nil {
		health.NoMachine = append(health.NoMachine, (*answers)()...)
	}
	health.Write(annotations)
}

// NewWriter returns a Writer that makes changes, and registers the controllers'
// metrics. kube should refuse writes unless this process leads the shard: see
// the Fence of package lease.
func NewWriter(shard sharding.Name, kube *rest.Config, registry prometheus.Registerer) (*Writer, error) {
	client, err := kubernetes.NewForConfig(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a Kubernetes client for shard %s: %w", shard, err)
	}
	metadataClient, err := nodestore.NewClient(kube)
	if err != nil {
		return nil, fmt.Errorf("creating a metadata client for shard %s: %w", shard, err)
	}
	return &Writer{
		applier:      dryrun.Execute,
		newNodeStore: func(cache *nodestore.Cache) *nodestore.Store { return nodestore.NewStore(cache, metadataClient) },
		services:     service.NewWriter(client.CoreV1()),
		events:       &coreclient.EventSinkImpl{Interface: client.CoreV1().Events("")},
		metrics:      metrics.NewControllers(registry, string(shard)),
	}, nil
}

// NewDryRunWriter returns a Writer that changes nothing, and prints each change
// to plan instead. It exports no metrics, so what did not happen raises no alert.
func NewDryRunWriter(shard sharding.Name, plan io.Writer) *Writer {
	applier := dryrun.Print(string(shard), plan)
	return &Writer{
		dryRun:       true,
		applier:      applier,
		newNodeStore: func(cache *nodestore.Cache) *nodestore.Store { return nodestore.NewDryRunStore(cache, applier) },
		services:     service.NewDryRunWriter(applier),
		events:       dryrun.DiscardEvents{},
		metrics:      metrics.NewControllers(prometheus.NewRegistry(), string(shard)),
	}
}
