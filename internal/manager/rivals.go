package manager

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/sharding"
)

// retriesPerPoll is how many retry periods an acting shard lets pass between two looks for a rival.
const retriesPerPoll = 3

// rivals keeps two installations that have their Leases in different namespaces from
// both acting for one shard. Each wins its own Lease, so that alone would not.
//
// The installation with the older Lease acts. A shard acts only after it has written
// its Lease without Health.YieldsTo, and then read the others: none that is held may be
// older, and each must yield. Of two that start together, at least one sees the other.
type rivals struct {
	*shard

	// unchangedSince holds, by namespace, a renewal and when this process first saw it.
	// So the expiry of a Lease does not depend on another machine's clock.
	unchangedSince map[string]renewal
}

type renewal struct{ written, seen time.Time }

// rival is an installation for which the shard must wait.
type rival struct {
	namespace string
	older     bool
}

// whileNoRivalActs calls work whenever it is the shard's turn, until ctx ends.
func (s *shard) whileNoRivalActs(ctx context.Context, work func(context.Context)) {
	defer s.yieldsTo.Store(nil)
	if !s.mayListLeases(ctx) {
		work(ctx)
		return
	}
	r := &rivals{shard: s, unchangedSince: map[string]renewal{}}
	for r.awaitTurn(ctx) {
		turn, end := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer end()
			r.awaitRival(turn)
		})
		work(turn)
		end()
		watching.Wait()
	}
}

// mayListLeases is false under a role that does not cover other namespaces, such as
// that of release 0.1.0. The shard then cannot know of rivals.
func (s *shard) mayListLeases(ctx context.Context) bool {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Group: coordinationv1.GroupName, Resource: "leases", Name: s.Name.Lease()},
	}}
	answer, err := s.manager.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return true // The list will tell.
	}
	if !answer.Status.Allowed {
		klog.FromContext(ctx).Info("The role does not allow listing the shard's Lease in all namespaces, so an installation with another Lease namespace would go unnoticed")
	}
	return answer.Status.Allowed
}

// awaitTurn returns false if ctx ends first.
func (r *rivals) awaitTurn(ctx context.Context) bool {
	for ctx.Err() == nil {
		found, err := r.find(ctx)
		switch {
		case err != nil:
			klog.FromContext(ctx).Error(err, "Could not look for other installations")
		case found != nil:
			r.yield(ctx, found.namespace)
		case r.yieldsTo.Swap(nil) == nil:
			return true
		default:
			r.changed.Await(ctx, func() bool { return shardstatus.ReadHealth(r.leaseAnnotations()).YieldsTo == "" })
			continue
		}
		notify.Sleep(ctx, r.manager.Clock, r.manager.Election.RetryPeriod, nil)
	}
	return false
}

func (r *rivals) yield(ctx context.Context, namespace string) {
	if previous := r.yieldsTo.Swap(&namespace); previous == nil || *previous != namespace {
		r.warn(ctx, reasonPassive, fmt.Sprintf("The shard is passive, because another installation holds the Lease %s/%s. "+
			"Give both the same --leader-elect-resource-namespace, or remove one", namespace, r.Name.Lease()))
	}
}

// awaitRival returns when the shard must stop acting, or when ctx ends. A younger rival
// yields within one renewal. One that does not cannot see this installation.
func (r *rivals) awaitRival(ctx context.Context) {
	var last *rival
	for notify.Sleep(ctx, r.manager.Clock, retriesPerPoll*r.manager.Election.RetryPeriod, nil) {
		found, _ := r.find(ctx) // An outage of the API server ends the term by itself.
		if found != nil && (found.older || last != nil) {
			return
		}
		last = found
	}
}

// find returns an installation that holds an older Lease, or holds one and does not yield. It returns nil if there is none.
func (r *rivals) find(ctx context.Context) (*rival, error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", r.Name.Lease()).String()}
	list, err := r.manager.client.CoordinationV1().Leases(metav1.NamespaceAll).List(ctx, byName)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing Leases: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b coordinationv1.Lease) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace))
	})
	older := true
	for i := range list.Items {
		lease := &list.Items[i]
		if lease.Namespace == r.manager.Election.Namespace {
			older = false
		} else if r.held(lease) && (older || shardstatus.ReadHealth(lease.Annotations).YieldsTo == "") {
			return &rival{namespace: lease.Namespace, older: older}, nil
		}
	}
	return nil, nil
}

func (r *rivals) held(lease *coordinationv1.Lease) bool {
	now := r.manager.Clock.Now()
	peer := sharding.PeerOf(lease)
	last := r.unchangedSince[lease.Namespace]
	if !last.written.Equal(peer.Renewed) {
		last = renewal{written: peer.Renewed, seen: now}
		r.unchangedSince[lease.Namespace] = last
	}
	return peer.Holder != "" && now.Sub(last.seen) < peer.HeldUntil.Sub(peer.Renewed)
}
