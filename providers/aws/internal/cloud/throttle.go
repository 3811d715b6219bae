package cloud

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

const (
	// Retries are few and quick, since the controllers ask again within seconds.
	maxAttempts = 3
	retryDelay  = 50 * time.Millisecond

	// Rates are in calls per second. initialRate is the rate at which EC2 refills the
	// token bucket of a Describe action. From maxLimitedRate on, the limit is lifted.
	initialRate    rate.Limit = 20
	minRate        rate.Limit = 2
	maxLimitedRate rate.Limit = 100
)

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		// The retry quota is shared by all actions, so one could spend the others'.
		o.RateLimiter = ratelimit.None
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return rand.N(retryDelay << attempt), nil
		})
	})
}

// bucket names one of AWS's token buckets.
type bucket struct{ service, actions string }

// Groups of ELB actions that share a bucket.
const (
	elbReads         = "reads"
	elbRegistrations = "registrations"
	elbWrites        = "writes"
)

// bucketOf returns the bucket that an action draws on. EC2 has one for each action.
// Each of the two ELB APIs has one for each group of actions.
func bucketOf(service, action string) bucket {
	switch {
	case service != config.ServiceELB && service != config.ServiceELBv2:
		return bucket{service, action}
	case strings.HasPrefix(action, "Describe"):
		return bucket{service, elbReads}
	case strings.HasPrefix(action, "Register"), strings.HasPrefix(action, "Deregister"):
		return bucket{service, elbRegistrations}
	default:
		return bucket{service, elbWrites}
	}
}

// pacer keeps a shard's calls within AWS's rate limits. The HTTP client honours Retry-After.
type pacer struct {
	clock clock.Clock

	// budgets has one for each ELB API. They always apply.
	budgets map[string]*elbBudget

	// backoffs limit a bucket only after AWS has throttled a call that draws on it.
	mu       sync.Mutex
	backoffs map[bucket]*rate.Limiter
}

func newPacer(clock clock.Clock) *pacer {
	return &pacer{
		clock:    clock,
		budgets:  map[string]*elbBudget{config.ServiceELB: newELBBudget(), config.ServiceELBv2: newELBBudget()},
		backoffs: map[bucket]*rate.Limiter{},
	}
}

func (p *pacer) limit(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	b := bucketOf(middleware.GetServiceID(ctx), middleware.GetOperationName(ctx))
	if err := p.wait(ctx, b); err != nil {
		return middleware.DeserializeOutput{}, middleware.Metadata{}, fmt.Errorf("%w: %w", errBackingOff, err)
	}
	out, metadata, err := next.HandleDeserialize(ctx, in)
	throttled := IsThrottled(err)
	if throttled || err == nil {
		backoff := p.backoff(b)
		backoff.SetLimit(nextRate(backoff.Limit(), throttled))
	}
	// Only a read tells: writes have small buckets of their own, which the shard may have emptied itself.
	if throttled && b.actions == elbReads {
		p.budgets[b.service].share(p.clock.Now())
	}
	return out, metadata, err
}

// wait holds a call back. The token for all calls comes last, so that it is spent when it is taken.
func (p *pacer) wait(ctx context.Context, b bucket) error {
	if backoff := p.backoff(b); backoff.Limit() != rate.Inf {
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	budget, isELB := p.budgets[b.service]
	if !isELB {
		return nil
	}
	if b.actions == elbRegistrations {
		if err := p.waitForToken(ctx, budget.reserveRegistration); err != nil {
			return err
		}
	}
	return p.waitForToken(ctx, budget.reserveCall)
}

func (p *pacer) waitForToken(ctx context.Context, reserve func(now time.Time) *rate.Reservation) error {
	now := p.clock.Now()
	token := reserve(now)
	delay := token.DelayFrom(now)
	if delay <= 0 {
		return nil
	}
	select {
	case <-p.clock.After(delay):
		return nil
	case <-ctx.Done():
		token.CancelAt(p.clock.Now())
		return ctx.Err()
	}
}

func (p *pacer) backoff(b bucket) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backoffs[b] == nil {
		p.backoffs[b] = rate.NewLimiter(rate.Inf, 1)
	}
	return p.backoffs[b]
}

// nextRate halves the rate after a throttled call and raises it after a good one.
func nextRate(current rate.Limit, throttled bool) rate.Limit {
	switch {
	case throttled:
		return max(minRate, min(initialRate, current/2))
	case current >= maxLimitedRate:
		return rate.Inf
	default:
		return current * 1.5
	}
}
