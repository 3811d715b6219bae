package aws

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/semaphore"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	networkNodeLabelPrefix = "topology.k8s.aws/network-node-layer-"

	// noTopologyTTL is how long it is cached that a region or an instance type has no topology.
	noTopologyTTL = 24 * time.Hour
	// topologyTimeoutTTL is how long optional topology labels are skipped after the API timed out.
	topologyTimeoutTTL = time.Minute
)

// topology sets the network-node-layer labels. Few instance types have a topology,
// and EC2 has no list of them, so the types that turn out to have none are cached.
type topology struct {
	// required matches the instance types whose Nodes are not initialised without the labels.
	required *regexp.Regexp
	clock    clock.PassiveClock

	// optionalLock serialises the calls for optional types, so that concurrent lookups
	// use what the first call learns about a type.
	optionalLock *semaphore.Weighted

	mu sync.Mutex
	// Calls are skipped until these times: all calls, those for optional types, and
	// those for one type.
	skipAll, skipOptional time.Time
	skipType              map[string]time.Time
}

func (t *topology) isRequired(h *hit) bool {
	return t.required.MatchString(h.result.Machine.InstanceType)
}

// shouldQuery reports whether to ask EC2 for a hit's topology.
func (t *topology) shouldQuery(h *hit) bool {
	if h.instance == nil || !h.needsLabel(networkNodeLabelPrefix+"1") {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	if now.Before(t.skipAll) {
		return false
	}
	return t.isRequired(h) || !now.Before(t.skipOptional) && !now.Before(t.skipType[h.result.Machine.InstanceType])
}

// finish labels and answers hits that are either all required or all optional.
func (t *topology) finish(ctx context.Context, session *cloud.Session, hits []hit) {
	for len(hits) > 0 {
		hits = t.finishSome(ctx, session, hits)
	}
}

// finishSome makes at most one call, and returns the hits that are left.
func (t *topology) finishSome(ctx context.Context, session *cloud.Session, hits []hit) []hit {
	if !t.isRequired(&hits[0]) && t.optionalLock.Acquire(ctx, 1) == nil {
		defer t.optionalLock.Release(1)
	}
	hits = answerExcept(hits, t.shouldQuery)
	asked := hits[:min(len(hits), cloud.MaxTopologyIDs)]
	if len(asked) == 0 {
		return nil
	}

	callCtx, cancel := context.WithTimeout(ctx, labelTimeout)
	defer cancel()
	nodes, err := session.NetworkNodes(callCtx, instanceIDs(asked))
	if err != nil {
		t.recordFailure(ctx, err, asked)
	} else {
		t.recordResponse(nodes, asked)
	}
	for _, h := range asked {
		h.answer(h.result)
	}
	return hits[len(asked):]
}

func instanceIDs(hits []hit) []string {
	ids := make([]string, len(hits))
	for i, h := range hits {
		ids[i] = *h.instance.InstanceId
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (t *topology) recordResponse(nodes map[string][]string, asked []hit) {
	hasTopology := map[string]bool{}
	for i := range asked {
		h := &asked[i]
		layers := nodes[*h.instance.InstanceId]
		for layer, node := range layers {
			h.setLabel(networkNodeLabelPrefix+strconv.Itoa(layer+1), node)
		}
		// Only a running instance has a topology, so only that shows whether its type has one.
		kind := h.result.Machine.InstanceType
		if stateOf(h.instance) == types.InstanceStateNameRunning {
			hasTopology[kind] = hasTopology[kind] || len(layers) > 0
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for kind, has := range hasTopology {
		if !has {
			t.skipType[kind] = t.clock.Now().Add(noTopologyTTL)
		}
	}
}

func (t *topology) recordFailure(ctx context.Context, err error, asked []hit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	logger := klog.FromContext(ctx)
	code := cloud.Code(err)
	switch {
	case code == "UnsupportedOperation" || code == "UnauthorizedOperation":
		t.skipAll = t.clock.Now().Add(noTopologyTTL)
		logger.Info("Nodes get no network topology labels", "retryAfter", noTopologyTTL, "err", err)
	case t.isRequired(&asked[0]) || ctx.Err() != nil:
		for i := range asked {
			asked[i].result.Machine.Incomplete = fmt.Errorf("look up the network topology: %w", err)
		}
	default:
		logger.V(2).Info("Going on without network topology labels", "nodes", len(asked), "err", err)
	}
	if cloudapi.IsTimeout(err) {
		t.skipOptional = t.clock.Now().Add(topologyTimeoutTTL)
	}
}
