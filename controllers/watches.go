package controllers

import (
	"context"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/shardstatus"
)

// catchUpPatience is how long a cache may take to catch up before that is reported.
const catchUpPatience = 15 * time.Second

// checkWatches reports a watch that keeps failing. The controllers would
// otherwise look idle and healthy while the cluster changes.
func (r *runner) checkWatches() {
	r.reportWatch(shardstatus.NodeController, "watch/nodes", r.Caches.nodes.Failure())
	if _, offered := r.LoadBalancers(r.Backend); offered {
		r.reportWatch(shardstatus.ServiceController, "watch/services", r.Caches.services.Failure())
	}
}

func (r *runner) reportWatch(controller shardstatus.Controller, object string, failure error) {
	if failure == nil {
		r.Writer.problems.Clear(controller, object)
		return
	}
	r.report(controller, object, shardstatus.ReasonWatchFailing, fmt.Sprintf("The shard sees no changes, because it %v", failure))
}

func (r *runner) report(controller shardstatus.Controller, object, reason, message string) {
	if r.Writer.problems.Set(controller, object, reason, message) {
		r.Warn(reason, message)
	}
}

// awaitCache returns true once a cache is proven to show all that happened before
// the call, and false if ctx ends first. The caches outlive terms, so one may be far
// behind what the last leader has done, and a cloud write names no resourceVersion.
func (r *runner) awaitCache(ctx context.Context, controller shardstatus.Controller, catchUp func(context.Context) error) bool {
	const object = "cache"
	defer r.Writer.problems.Clear(controller, object)
	start := r.Clock.Now()
	for {
		attempt, cancel := context.WithTimeout(ctx, catchUpPatience)
		err := catchUp(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		klog.FromContext(ctx).Error(err, "The cache is not proven to be up to date", "controller", controller)
		if r.Clock.Since(start) >= catchUpPatience {
			r.report(controller, object, shardstatus.ReasonCacheBehind, fmt.Sprintf("The %s controller has not started: %v", controller, err))
		}
		if !notify.Sleep(ctx, r.Clock, time.Second, nil) {
			return false
		}
	}
}
