package cloudapi

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// maxRetryDelay caps each pause, because the controllers retry a failed call too.
const maxRetryDelay = 10 * time.Second

// Retry says how to repeat a failed call, for an API whose SDK does not.
type Retry struct {
	// Attempts is the maximum number of calls. One call is always made.
	Attempts int

	// Delay is the pause before the second call. It doubles for each further
	// call, and has jitter. Zero means no pause.
	Delay time.Duration

	// If reports whether an error is worth another call.
	If func(error) bool
}

// RetryAfterError is an error for which the server has asked for a pause, as in
// a Retry-After header.
type RetryAfterError interface {
	error
	RetryAfter() time.Duration
}

// Do repeats call until it succeeds, If rejects its error, the attempts are used
// up or ctx ends. It returns the error of the last call. After a RetryAfterError
// it pauses for as long as the server asked. No pause exceeds 10 seconds.
func (r Retry) Do(ctx context.Context, call func() error) error {
	delay := r.Delay
	for attempt := 1; ; attempt++ {
		err := call()
		if err == nil || attempt >= r.Attempts || !r.If(err) || ctx.Err() != nil {
			return err
		}
		select {
		case <-time.After(pause(delay, err)):
		case <-ctx.Done():
			return err
		}
		delay = min(2*delay, maxRetryDelay)
	}
}

func pause(delay time.Duration, err error) time.Duration {
	delay = wait.Jitter(delay, 0.5)
	if asked, ok := errors.AsType[RetryAfterError](err); ok {
		delay = max(delay, asked.RetryAfter())
	}
	return min(delay, maxRetryDelay)
}
