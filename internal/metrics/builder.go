package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Description is a metric as the reference page lists it.
type Description struct {
	Name, Type, Help string
	Labels           []string
}

// Describe lists every metric, in the order of declaration.
func Describe() []Description {
	b := &builder{}
	declareShard(b)
	declareControllers(b)
	return b.described
}

// builder creates metrics, registers them unless registry is nil, and keeps a list.
type builder struct {
	registry  prometheus.Registerer
	described []Description
}

func newBuilder(registry prometheus.Registerer, shard string) *builder {
	return &builder{registry: prometheus.WrapRegistererWith(prometheus.Labels{shardLabel: shard}, registry)}
}

func (b *builder) note(kind, name, help string, labels []string) promauto.Factory {
	b.described = append(b.described, Description{Name: name, Type: kind, Help: help, Labels: append([]string{shardLabel}, labels...)})
	return promauto.With(b.registry)
}

func (b *builder) gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return b.note("gauge", name, help, labels).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func (b *builder) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return b.note("counter", name, help, labels).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (b *builder) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return b.note("histogram", name, help, labels).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}
