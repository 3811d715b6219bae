package cloud

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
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

// actionLimiters rate-limit the actions that AWS is throttling. AWS keeps a token
// bucket for each action, so the other actions are not limited.
type actionLimiters struct {
	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

func (p *actionLimiters) limit(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	limiter := p.limiter(middleware.GetServiceID(ctx) + "/" + middleware.GetOperationName(ctx))
	if limiter.Limit() != rate.Inf {
		if err := limiter.Wait(ctx); err != nil {
			return middleware.DeserializeOutput{}, middleware.Metadata{}, fmt.Errorf("%w: %w", errBackingOff, err)
		}
	}
	out, metadata, err := next.HandleDeserialize(ctx, in)
	throttled := IsThrottled(err)
	if throttled || err == nil {
		limiter.SetLimit(nextRate(limiter.Limit(), throttled))
	}
	return out, metadata, err
}

func (p *actionLimiters) limiter(action string) *rate.Limiter {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters == nil {
		p.limiters = map[string]*rate.Limiter{}
	}
	if p.limiters[action] == nil {
		p.limiters[action] = rate.NewLimiter(rate.Inf, 1)
	}
	return p.limiters[action]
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
