package cloudapi

import (
	"context"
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

// Do repeats call until it succeeds, If rejects its error, the attempts are used
// up or ctx ends. It returns the error of the last call. No pause exceeds 10 seconds.
func (r Retry) Do(ctx context.Context, call func() error) error {
	delay := r.Delay
	for attempt := 1; ; attempt++ {
		err := call()
		if err == nil || attempt >= r.Attempts || !r.If(err) || ctx.Err() != nil {
			return err
		}
		select {
		case <-time.After(min(wait.Jitter(delay, 0.5), maxRetryDelay)):
		case <-ctx.Done():
			return err
		}
		delay = min(2*delay, maxRetryDelay)
	}
}
