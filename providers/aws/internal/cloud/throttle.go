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

// budget returns the most that a shard takes from a bucket. ELB allows a whole account
// 40 reads at once and 10 a second, and 20 registrations at once and 4 a second. A
// restart would use them up, and other controllers need their share.
func (b bucket) budget() *rate.Limiter {
	switch b.actions {
	case elbReads:
		return rate.NewLimiter(8, 30)
	case elbRegistrations:
		return rate.NewLimiter(3, 15)
	default:
		return rate.NewLimiter(rate.Inf, 1)
	}
}

// pace limits the calls that draw on one bucket.
type pace struct {
	// budget always applies, and backoff only after AWS has throttled a call.
	budget, backoff *rate.Limiter
}

// pacer keeps a shard's calls within AWS's rate limits. The HTTP client honours Retry-After.
type pacer struct {
	clock clock.Clock

	mu    sync.Mutex
	paces map[bucket]*pace
}

func (p *pacer) limit(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	pace := p.pace(bucketOf(middleware.GetServiceID(ctx), middleware.GetOperationName(ctx)))
	if err := p.wait(ctx, pace); err != nil {
		return middleware.DeserializeOutput{}, middleware.Metadata{}, fmt.Errorf("%w: %w", errBackingOff, err)
	}
	out, metadata, err := next.HandleDeserialize(ctx, in)
	throttled := IsThrottled(err)
	if throttled || err == nil {
		pace.backoff.SetLimit(nextRate(pace.backoff.Limit(), throttled))
	}
	return out, metadata, err
}

func (p *pacer) wait(ctx context.Context, pace *pace) error {
	now := p.clock.Now()
	token := pace.budget.ReserveN(now, 1)
	if err := p.sleep(ctx, token.DelayFrom(now)); err != nil {
		token.CancelAt(p.clock.Now())
		return err
	}
	if pace.backoff.Limit() == rate.Inf {
		return nil
	}
	return pace.backoff.Wait(ctx)
}

func (p *pacer) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-p.clock.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pacer) pace(b bucket) *pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paces == nil {
		p.paces = map[bucket]*pace{}
	}
	if p.paces[b] == nil {
		p.paces[b] = &pace{budget: b.budget(), backoff: rate.NewLimiter(rate.Inf, 1)}
	}
	return p.paces[b]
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
