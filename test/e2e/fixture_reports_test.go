package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/ccm"
)

// awaitEvent waits for an Event with the reason whose message has all the texts.
func (w *world) awaitEvent(kind, name, reason string, texts ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s %s has an Event %s with %q", kind, name, reason, texts), func(ctx context.Context) error {
		events, err := w.Events(ctx, kind, name)
		if err != nil {
			return err
		}
		var others []string
		for _, event := range events {
			if event.Reason == reason && containsAll(event.Message, texts...) {
				return nil
			}
			others = append(others, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("it has %q", others)
	})
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// awaitLog waits for a line about the shard that matches a regular expression.
func (w *world) awaitLog(replica *ccm.CCM, shard, pattern string) {
	w.t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	w.eventually(fmt.Sprintf("shard %s logs %q", shard, pattern), func(context.Context) error {
		if lines := replica.Grep(fmt.Sprintf("shard=%q", shard)); !slices.ContainsFunc(lines, matches) {
			return fmt.Errorf("none of its %d lines matches", len(lines))
		}
		return nil
	})
}

// awaitMetric waits for the sum of the shard's series of a metric.
func (w *world) awaitMetric(replica *ccm.CCM, name, shard string, want float64) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s of shard %s is %v", name, shard, want), func(ctx context.Context) error {
		got, err := replica.Metric(ctx, name, map[string]string{"shard": shard})
		if err == nil && got != want {
			err = fmt.Errorf("it is %v", got)
		}
		return err
	})
}

// expectSecretsKept looks for the secrets in all that the replica has published.
func (w *world) expectSecretsKept(replica *ccm.CCM, secrets ...string) {
	w.t.Helper()
	ctx := w.t.Context()
	metrics, err := replica.Metrics(ctx)
	w.must(err)
	events, err := w.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{})
	w.must(err)
	leases, err := w.Client.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{})
	w.must(err)
	for place, text := range map[string]string{
		"log": replica.Output(), "metrics": metrics, "Events": events.String(), "Leases": leases.String(),
	} {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				w.t.Errorf("the secret %q is in the %s", secret, place)
			}
		}
	}
}
