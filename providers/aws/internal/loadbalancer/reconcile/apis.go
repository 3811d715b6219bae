package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// unusedAPITimeout is short because a private VPC drops the packets for a public endpoint.
const unusedAPITimeout = 5 * time.Second

var errUnusedAPI = errors.New("the shard cannot use this ELB API")

// IgnoreUnusedAPI turns into an empty list the failure to use an ELB API that the
// shard is not set up for. The shard can have made nothing there.
func IgnoreUnusedAPI[T any](list []T, err error) ([]T, error) {
	if errors.Is(err, errUnusedAPI) {
		return nil, nil
	}
	return list, err
}

// listELB is List for one of the two ELB APIs. A shard may be set up for only one of
// them, by its IAM policy or by a ServiceOverride. Unless the Service needs the other,
// the error of a call to that one wraps errUnusedAPI.
func listELB[T any](ctx context.Context, r *Run, kind model.Kind, action string, page func(ctx context.Context, token *string) ([]T, *string, error)) ([]T, error) {
	if r.unreachable.Has(kind) && !r.Needs.Has(kind) {
		return nil, errUnusedAPI
	}
	own, other, answered := config.ServiceELB, config.ServiceELBv2, &r.Memory.classicAnswered
	if kind == model.Network {
		own, other, answered = other, own, &r.Memory.networkAnswered
	}
	// The two APIs have one host name, so only an override can put one out of reach.
	mayBeUnreachable := !r.Needs.Has(kind) && !answered.Load() && !r.Overridden(own) && r.Overridden(other)
	callCtx := ctx
	if mayBeUnreachable {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithTimeout(ctx, unusedAPITimeout)
		defer cancel()
	}

	list, err := List(action, func(token *string) ([]T, *string, error) { return page(callCtx, token) })
	if err == nil || cloud.Code(err) != "" {
		answered.Store(true)
	}
	switch {
	case mayBeUnreachable && cloud.IsUnanswered(err) && ctx.Err() == nil:
		r.unreachable = sets.New(kind)
		return nil, fmt.Errorf("%w: %w", errUnusedAPI, err)
	case action == "DescribeTargetGroups" && !r.Needs.Has(kind) && cloud.IsDenied(err):
		// A policy cut down to Classic lacks this. DescribeLoadBalancers is one IAM action for both APIs.
		return nil, fmt.Errorf("%w: %w", errUnusedAPI, err)
	}
	return list, err
}
