package aws

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers"
)

// labelTimeout bounds each call that is made only to compute labels.
const labelTimeout = 10 * time.Second

// hit is a request whose machine was found.
type hit struct {
	*request
	result providers.Result

	// instance is nil for Fargate.
	instance *types.Instance
}

// needsLabel reports whether the Node is being initialised and does not have the label yet.
func (h *hit) needsLabel(label string) bool {
	alive := h.result.State == providers.Running || h.result.State == providers.Stopped
	_, has := h.Node.Labels[label]
	return h.Initialize && alive && !has && h.result.Machine.Incomplete == nil
}

func (h *hit) setLabel(key, value string) {
	if h.result.Machine.Labels == nil {
		h.result.Machine.Labels = map[string]string{}
	}
	h.result.Machine.Labels[key] = value
}

// finish adds the zone ID and topology labels to the hits, and answers each as soon
// as it has its own. No hit waits for a call that only others need.
func (l *lookup) finish(ctx context.Context, scope string, hits []hit) {
	inNewZone := func(h *hit) bool { return l.zones.isUnknown(scope, h) }
	l.startPartitioned(hits, inNewZone, func(hits []hit) {
		l.zones.label(ctx, l.session, scope, hits)
		l.startPartitioned(answerExcept(hits, l.topology.shouldQuery), l.topology.isRequired, func(hits []hit) {
			l.topology.finish(ctx, l.session, hits)
		})
	})
}

// startPartitioned splits the hits by test, and runs task on the two groups concurrently.
func (l *lookup) startPartitioned(hits []hit, test func(*hit) bool, task func([]hit)) {
	groups, members := map[bool][]hit{}, map[bool][]*request{}
	for _, h := range hits {
		passed := test(&h)
		groups[passed], members[passed] = append(groups[passed], h), append(members[passed], h.request)
	}
	for passed, group := range groups {
		l.start(members[passed], func() error {
			task(group)
			return nil
		})
	}
}

// answerExcept answers the hits for which waits is false, and returns the others.
func answerExcept(hits []hit, waits func(*hit) bool) []hit {
	return slices.DeleteFunc(hits, func(h hit) bool {
		if waits(&h) {
			return false
		}
		h.answer(h.result)
		return true
	})
}
