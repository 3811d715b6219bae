package ccm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ErrNoSeries means that a metric has no series with the labels asked for. It
// is not a zero, so that a mistyped name cannot pass a test.
var ErrNoSeries = errors.New("no such series")

// Metrics returns the text of /metrics.
func (c *CCM) Metrics(ctx context.Context) (string, error) { return c.fetch(ctx, c.admin, "/metrics") }

// Metric returns the sum of a metric's series that have all the given labels.
// A histogram is read by its _count, _sum and _bucket names.
func (c *CCM) Metric(ctx context.Context, name string, labels map[string]string) (float64, error) {
	text, err := c.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	return sumSeries(text, name, labels)
}

// MetricFamily is the shape of a metric that has at least one series.
type MetricFamily struct {
	// Type is counter, gauge, histogram or summary.
	Type string
	// Labels holds the names of its series' labels, sorted.
	Labels []string
}

// MetricFamilies returns the metrics of /metrics by name.
func (c *CCM) MetricFamilies(ctx context.Context) (map[string]MetricFamily, error) {
	text, err := c.Metrics(ctx)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("parse metrics: %w", err)
	}
	families := map[string]MetricFamily{}
	for name, family := range parsed {
		labels := sets.New[string]()
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				labels.Insert(label.GetName())
			}
		}
		families[name] = MetricFamily{Type: strings.ToLower(family.GetType().String()), Labels: sets.List(labels)}
	}
	return families, nil
}

func sumSeries(text, name string, labels map[string]string) (float64, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		return 0, fmt.Errorf("parse metrics: %w", err)
	}
	sum, found := 0.0, false
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return 0, fmt.Errorf("parse metric %s: %w", family.GetName(), err)
		}
		for _, sample := range samples {
			if matches(sample.Metric, name, labels) {
				sum, found = sum+float64(sample.Value), true
			}
		}
	}
	if !found {
		return 0, fmt.Errorf("metric %s with labels %v: %w", name, labels, ErrNoSeries)
	}
	return sum, nil
}

func matches(series model.Metric, name string, labels map[string]string) bool {
	for key, value := range labels {
		if string(series[model.LabelName(key)]) != value {
			return false
		}
	}
	return string(series[model.MetricNameLabel]) == name
}
