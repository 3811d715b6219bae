package vcenter

import (
	"context"
	"sync"
	"time"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/internal/notify"
	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

const (
	// longPoll is how long vCenter holds a wait in which nothing changes.
	longPoll = time.Minute

	// announceWithin is how soon a working watch shows a new VM.
	announceWithin = time.Second

	// gatherFor is how long the watch holds a change back. VMs are often made and
	// destroyed in groups, and one lookup can then serve the whole group.
	gatherFor = 500 * time.Millisecond

	firstFeedRetry, lastFeedRetry = 250 * time.Millisecond, 10 * time.Second
)

// Watch keeps the index current and reports changes to followed VMs, until ctx ends.
func (c *Client) Watch(ctx context.Context, changed func(smbios.UUID)) {
	for delay := firstFeedRetry; ; delay = min(2*delay, lastFeedRetry) {
		began := time.Now()
		// Watch has a goroutine to itself, and must go on after a panic.
		err := panics.Recover(func() error {
			return c.withSession(ctx, func(s *Session) error {
				return s.withView(ctx, func(view moref) error {
					return s.withCollector(ctx, func(collector moref) error { return s.watch(ctx, view, collector, changed) })
				})
			})
		})
		if ctx.Err() != nil {
			return
		}
		// Probes report the outage, so it is only logged here.
		klog.FromContext(ctx).V(2).Info("The watch on VMs has ended, and will be started again", "vcenter", c.Name, "err", err)
		if time.Since(began) > lastFeedRetry {
			delay = firstFeedRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(delay, 0.2)):
		}
	}
}

// watch follows the VMs of a view through a collector that nothing else uses.
func (s *Session) watch(ctx context.Context, view, collector moref, changed func(smbios.UUID)) error {
	defer s.cleanUp(ctx, func(ctx context.Context) {
		_, _ = methods.CancelWaitForUpdates(ctx, s.soap, &types.CancelWaitForUpdates{This: collector})
	})

	// These properties change seldom, even across a large inventory.
	spec := viewSpec(view, pathUUID, pathPower, pathConnection, "guest.ipAddress")
	if _, err := methods.CreateFilter(ctx, s.soap, &types.CreateFilter{This: collector, Spec: spec}); err != nil {
		return err
	}
	s.watchedView.Store(&view)
	defer s.watchedView.CompareAndSwap(&view, nil)
	return (&feed{Session: s, collector: collector}).run(ctx, changed)
}

// feed is the stream of one collector's updates.
type feed struct {
	*Session
	collector moref
	version   string
}

func (f *feed) run(ctx context.Context, changed func(smbios.UUID)) error {
	index := f.client.Index
	finish := index.beginListing()
	for more := true; more; {
		var err error
		more, err = f.next(ctx, longPoll, changed, false)
		if err != nil {
			return err
		}
	}
	finish()
	index.addWatch(1)
	defer index.addWatch(-1)

	// Anything may have happened while nobody watched.
	for _, id := range index.followed() {
		changed(id)
	}
	ctx, cancel := context.WithCancel(ctx)
	var reminders sync.WaitGroup
	defer reminders.Wait()
	defer cancel()
	reminders.Go(func() {
		wait.Until(func() {
			for _, id := range index.overdue() {
				changed(id)
			}
		}, announceWithin, ctx.Done())
	})
	for {
		ids, err := f.gather(ctx)
		for _, id := range ids {
			changed(id)
		}
		if err != nil {
			return err
		}
	}
}

// gather waits for updates. It returns the followed VMs that have changed by then, or within gatherFor.
func (f *feed) gather(ctx context.Context) (ids []smbios.UUID, err error) {
	note := func(id smbios.UUID) { ids = append(ids, id) }
	more, err := f.next(ctx, longPoll, note, true)
	if err != nil || len(ids) == 0 {
		return ids, err
	}
	if !more && !notify.Sleep(ctx, clock.RealClock{}, gatherFor, nil) {
		return ids, ctx.Err()
	}
	for more = true; more && err == nil; {
		more, err = f.next(ctx, 0, note, true)
	}
	return ids, err
}

// next waits for updates and applies them. It reports whether vCenter has more
// waiting. Until the feed has caught up, every VM enters, so that is not reported.
func (f *feed) next(ctx context.Context, maxWait time.Duration, changed func(smbios.UUID), caughtUp bool) (more bool, err error) {
	answer, err := methods.WaitForUpdatesEx(ctx, f.soap, &types.WaitForUpdatesEx{
		This:    f.collector,
		Version: f.version,
		Options: &types.WaitOptions{MaxWaitSeconds: new(int32(maxWait / time.Second)), MaxObjectUpdates: pageSize},
	})
	if err != nil {
		return false, err
	}
	if err := f.client.admitScope(f.client.Name, f.Scope); err != nil || answer.Returnval == nil {
		return false, err
	}
	updates := answer.Returnval
	f.version = updates.Version
	for _, filter := range updates.FilterSet {
		for _, update := range filter.ObjectSet {
			id, followed := f.apply(update)
			if followed && !id.IsZero() && (caughtUp || update.Kind != types.ObjectUpdateKindEnter) {
				changed(id)
			}
		}
	}
	return updates.Truncated != nil && *updates.Truncated, nil
}

// apply updates the index. It returns the UUID to report the change under, and whether to.
func (f *feed) apply(update types.ObjectUpdate) (smbios.UUID, bool) {
	if update.Kind == types.ObjectUpdateKindLeave {
		return f.client.Index.remove(update.Obj.Value)
	}
	var id smbios.UUID
	for _, change := range update.ChangeSet {
		if text, ok := change.Val.(string); ok && change.Name == pathUUID {
			id = smbios.ParseUUID(text)
		}
	}
	return f.client.Index.announce(update.Obj.Value, id)
}
