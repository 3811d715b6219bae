package observer

import "time"

const (
	shortestGap = 25 * time.Millisecond
	longestGap  = 750 * time.Millisecond

	// A burst is over once no Node has joined for quietPeriod. Until then, a batch
	// of new Nodes may wait longer than the gap, but no longer than longestWait.
	quietPeriod = 100 * time.Millisecond
	longestWait = 2 * time.Second
)

// pacer decides when to send the next batch. A single lookup is sent at once.
// While more keep coming, the gap between batches doubles, so a burst costs few
// cloud calls however fast Nodes join.
type pacer struct {
	last time.Time
	gap  time.Duration

	// opened is when the current batch got its first Node. size is how many it
	// had at the last call of extend.
	opened time.Time
	size   int
}

// delay returns how long to hold a batch whose first Node arrived now.
func (p *pacer) delay(now time.Time) time.Duration {
	p.opened, p.size = now, 0
	wait := p.last.Add(p.gap).Sub(now)
	if wait <= 0 {
		p.last, p.gap = now, shortestGap
		return 0
	}
	p.last, p.gap = now.Add(wait), min(2*p.gap, longestGap)
	return wait
}

// backlog describes the Nodes that wait for a batch.
type backlog struct {
	size int

	// rereads is true if one of them has been looked up before. Its machine may
	// have died, so the batch does not wait for the end of a burst.
	rereads bool
}

// extend reports whether a batch that is due should wait for another quietPeriod.
func (p *pacer) extend(now time.Time, b backlog) bool {
	until := now.Add(quietPeriod)
	if p.gap < longestGap || b.rereads || b.size <= p.size || until.Sub(p.opened) > longestWait {
		return false
	}
	p.last, p.size = until, b.size
	return true
}
