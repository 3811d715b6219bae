package chaos

import (
	"slices"
	"time"
)

// lifetime is the history of one cloud object that a replica made.
type lifetime struct {
	object
	creator *cloudCall
	// deleter is nil while the object exists.
	deleter *cloudCall
	// period is nil for an object that belongs to no one Service.
	period *period
}

func (l *lifetime) is(o object) bool { return l.kind == o.kind && l.id == o.id }

// checkServiceWrite counts attempts too, as checkNodeWrite does.
func (r *result) checkServiceWrite(w write, periods []*period) {
	owned := slices.ContainsFunc(periods, func(p *period) bool {
		return p.name == w.Name && p.owner == w.shard && !p.began.After(w.Received)
	})
	if !owned {
		r.report(notOwner, "%s, by shard %q", w, w.shard)
	}
}

// checkCloudObjects replays the clouds' writes.
func (r *result) checkCloudObjects(h history, terms termsByShard) {
	r.checkAttempts(h)
	for _, o := range h.foreign {
		if o.kind != foreignMachine && !slices.Contains(h.objects, o) {
			r.report(otherCluster, "%s has changed or gone", o)
		}
	}
	var all, existing []*lifetime
	for _, call := range effectsOf(h.calls) {
		for _, l := range existing {
			r.checkOtherShard(call, l)
			if slices.ContainsFunc(call.deleted, l.is) {
				l.deleter = call
				r.removed[l.kind]++
			}
		}
		existing = slices.DeleteFunc(existing, func(l *lifetime) bool { return l.deleter != nil })
		for _, o := range call.created {
			l := &lifetime{object: o, creator: call, period: periodOf(o, call, h.periods)}
			r.checkCreation(l, existing)
			all = append(all, l)
			existing = append(existing, l)
		}
	}
	for _, l := range all {
		r.checkOutlived(l, terms)
	}
}

// checkAttempts looks at every write, whether it reached the cloud or not.
func (r *result) checkAttempts(h history) {
	owners := map[string]string{}
	for _, m := range h.machines {
		owners[m.hop] = m.owner
	}
	delete(owners, "")
	for _, call := range h.calls {
		for _, o := range h.foreign {
			if call.touches(o) {
				r.report(otherCluster, "%s, to %s", call, o)
			}
		}
		for _, name := range call.names {
			owner, isMachine := owners[name]
			if isMachine && owner != call.shard {
				r.report(otherShard, "%s, names %s, a machine of shard %q", call, name, owner)
			}
		}
	}
}

func (c *cloudCall) touches(o object) bool {
	same := func(other object) bool { return other.kind == o.kind && other.id == o.id }
	return o.handle != "" && slices.Contains(c.names, o.handle) ||
		slices.ContainsFunc(c.changed, same) || slices.ContainsFunc(c.deleted, same)
}

// checkOtherShard lets any shard clear away what a released Service has left.
func (r *result) checkOtherShard(call *cloudCall, l *lifetime) {
	inUse := l.period != nil && l.period.covers(call.sent) && call.sent.After(l.creator.applied)
	if inUse && call.shard != l.period.owner && call.touches(l.object) {
		r.report(otherShard, "%s, to %s of %s", call, l.object, l.period)
	}
}

// periodOf returns the shard's latest period that an object can have been made for, or nil.
func periodOf(o object, creator *cloudCall, periods []*period) *period {
	for _, p := range slices.Backward(periods) {
		if p.has(o) && p.owner == creator.shard && !p.began.After(creator.sent) {
			return p
		}
	}
	return nil
}

func (r *result) checkCreation(l *lifetime, existing []*lifetime) {
	if l.service != "" && l.period == nil {
		r.report(wrongShard, "%s, made %s", l.creator, l.object)
	}
	if l.period == nil || !l.kind.takesTraffic() {
		return
	}
	for _, other := range existing {
		if other.period == l.period && other.kind.takesTraffic() && other.port == l.port {
			r.report(twoBalancers, "%s, made %s beside %s, for %s", l.creator, l.object, other.object, l.period)
		}
	}
}

// checkOutlived tolerates one thing. A late write that takes effect once the
// Service is on its way out can come after the owner's last look. Such an object
// has until the end of the run to go.
func (r *result) checkOutlived(l *lifetime, terms termsByShard) {
	if l.period == nil || l.period.released.IsZero() || l.goneBy(l.period.released) {
		return
	}
	if terms.tookEffectLate(l.creator) && l.creator.applied.After(l.period.unwanted) {
		r.excusedObjects++
		return
	}
	r.report(outlived, "%s, made by %s, for %s, which was released by %s", l.object, l.creator, l.period, clock(l.period.released))
}

func (l *lifetime) goneBy(t time.Time) bool { return l.deleter != nil && l.deleter.reached.Before(t) }
