package differential

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// How long a program must have made no cloud call. multiccm waits a second for more changes of Nodes.
const (
	quietAfterServices = 200 * time.Millisecond
	quietAfterNodes    = 1300 * time.Millisecond
)

// queueCounter matches the counters of the queues in which either program works on load balancers.
var queueCounter = regexp.MustCompile(`(?m)^workqueue_(adds_total|work_duration_seconds_count)\{name="(service|service_aws|node)"\} (\d+)$`)

// syncs returns how many syncs of Services the program has finished, and how much work is
// queued or under way. Events would not do, as client-go drops all but an object's first 25.
func (s *side) syncs(ctx context.Context) (finished, pending int, err error) {
	metrics, err := s.program.Metrics(ctx)
	for _, match := range queueCounter.FindAllStringSubmatch(metrics, -1) {
		count, _ := strconv.Atoi(match[3]) // The pattern admits only digits.
		if match[1] == "adds_total" {
			pending += count
			continue
		}
		pending -= count
		if match[2] != "node" {
			finished += count
		}
	}
	return finished, pending, err
}

// lastActive returns when the program last did something about load balancers, or was
// given reason to. Both programs poll the instances of Nodes that are not Ready.
func (s *side) lastActive() time.Time {
	last := s.changed
	for _, call := range s.account.Proxy.Calls() {
		switch {
		case call.Operation == "DescribeInstances":
		case call.Completed.IsZero():
			return time.Now()
		case call.Completed.After(last):
			last = call.Completed
		}
	}
	return last
}

func (s *side) idle(ctx context.Context, quiet time.Duration) error {
	if time.Since(s.lastActive()) < quiet {
		return fmt.Errorf("it is calling the cloud:\n%s", s.program.Tail(10))
	}
	finished, pending, err := s.syncs(ctx)
	if err == nil && (finished < s.wantSyncs || pending > 0) {
		err = fmt.Errorf("it has finished %d of %d syncs, and %d are pending:\n%s", finished, s.wantSyncs, pending, s.program.Tail(10))
	}
	return err
}

// settle waits until the program has done all that it will about the round, retries aside.
func (s *side) settle(r round) {
	s.t.Helper()
	quiet := quietAfterServices
	for _, step := range r.nodes {
		cluster.Eventually(s.t, fmt.Sprintf("%v has acted on %v", s, step), func(ctx context.Context) error { return s.actedOn(ctx, step) })
		s.changed = time.Now()
		if !s.isStock {
			quiet = quietAfterNodes
		}
	}
	cluster.Eventually(s.t, s.String()+" is idle", func(ctx context.Context) error { return s.idle(ctx, quiet) })
}

func (s *side) actedOn(ctx context.Context, step nodeStep) error {
	node, err := s.Node(ctx, s.machines[step.name].node)
	if step.action == terminate || step.action == remove {
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, errors.New("the Node exists"))
	}
	if err != nil {
		return err
	}
	tainted := func(key string) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
	}
	if tainted(cloudapi.TaintExternalCloudProvider) || tainted(cloudapi.TaintNodeShutdown) != (step.action == stop) || len(node.Status.Addresses) == 0 {
		return fmt.Errorf("the Node has the taints %v and the addresses %v", node.Spec.Taints, node.Status.Addresses)
	}
	return nil
}
