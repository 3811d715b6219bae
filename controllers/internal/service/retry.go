package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/controllers/internal/queue"
	"github.com/multiccm/multiccm/internal/shardstatus"
)

const (
	// firstRetry and lastRetry bound the delay after a failure, as in the stock controller.
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute

	// patience is how long a backend may ask for a wait before that counts as a failure.
	patience = 5 * time.Minute

	// lastingWaitDelay is the shortest delay after that.
	lastingWaitDelay = time.Minute
)

// retry is the back-off of one step of one Service. The queue's own would not do:
// a change of any Node queues every Service, and would cut it short.
type retry struct {
	// problem is that of the last attempt, and nil after a success.
	problem *problem

	// version is what the attempt was for. Another version is tried at once.
	version  version
	failures int
	due      time.Time

	// waitingSince is when the backend first asked for a wait.
	waitingSince time.Time
}

// repeats reports whether the step has already failed for this version of the Service.
func (r *retry) repeats(service *v1.Service) bool {
	return r.problem != nil && r.version == versionOf(service)
}

// problem is a failure or a wait that has been reported.
type problem struct {
	reason string
	err    error
}

func (p *problem) Error() string { return p.err.Error() }

// try runs one step, unless it is backing off. It reports a failure under the given
// reason, schedules the retry, and returns a *problem. Any other error means that
// the sync is out of date.
func (t *task) try(ctx context.Context, r *retry, reason string, step func() error) error {
	if !r.repeats(t.service) || !t.Clock.Now().Before(r.due) {
		err := step()
		if err == nil {
			*r = retry{}
			return nil
		}
		if errors.Is(err, errOutdated) || ctx.Err() != nil {
			return err
		}
		t.backOff(ctx, r, reason, err)
	}
	t.queue.AddAfter(t.key, r.due.Sub(t.Clock.Now()))
	t.standing = append(t.standing, r.problem)
	return r.problem
}

func (t *task) backOff(ctx context.Context, r *retry, reason string, err error) {
	now := t.Clock.Now()
	if current := versionOf(t.service); r.version != current {
		*r = retry{version: current}
	}
	var wait *cloudapi.RetryError
	isWait := errors.As(err, &wait)
	if !isWait || r.waitingSince.IsZero() {
		r.waitingSince = now
	}
	waited := now.Sub(r.waitingSince)

	switch {
	case !isWait:
		r.failures++
		r.due = now.Add(queue.Backoff{First: firstRetry, Longest: lastRetry}.After(r.failures))
	case errors.Is(err, queue.ErrUndone):
		reason = reasonUndone
		r.due = now.Add(wait.RetryAfter())
	case waited < patience:
		r.problem = &problem{reason: shardstatus.ReasonWaiting, err: err}
		r.due = now.Add(wait.RetryAfter())
		klog.FromContext(ctx).Info("Waiting for the cloud", "cause", err, "delay", wait.RetryAfter())
		return
	default:
		err = fmt.Errorf("still waiting after %s: %w", waited.Round(time.Minute), err)
		r.due = now.Add(max(wait.RetryAfter(), lastingWaitDelay))
	}
	r.problem = &problem{reason: reason, err: err}
	t.Metrics.LoadBalancerErrors.Inc()
	klog.FromContext(ctx).Error(err, "Sync failed, will retry", "delay", r.due.Sub(now))
	t.warn(reason, err.Error())
}

// warn records a Warning on the Service or, if that is gone, on the shard.
func (t *task) warn(reason, message string) {
	if t.service == nil {
		t.Warn(reason, fmt.Sprintf("For the deleted Service %s: %s", t.key, message))
		return
	}
	t.Recorder.Eventf(t.service, v1.EventTypeWarning, reason, "Shard %s: %s", t.shard.Name, message)
}

func (t *task) note(service *v1.Service, reason, what string) {
	t.Recorder.Eventf(service, v1.EventTypeNormal, reason, "Shard %s %s", t.shard.Name, what)
}

// publishProblem shows the Service's most serious problem in the shard's status and metrics.
func (t *task) publishProblem() {
	var worst *problem
	for _, p := range t.standing {
		if worst == nil || worst.reason == shardstatus.ReasonWaiting {
			worst = p
		}
	}
	if worst == nil {
		t.Problems.Clear(shardstatus.ServiceController, "service/"+t.key)
		return
	}
	t.Problems.Set(shardstatus.ServiceController, "service/"+t.key, worst.reason, worst.Error())
}
