package machines

import "time"

const (
	shortestGap = 25 * time.Millisecond
	longestGap  = 750 * time.Millisecond

	// A burst is over once no Node has joined for a lull. Until then, a batch
	// of new Nodes may wait beyond the gap, up to longestWait in all.
	lull        = 100 * time.Millisecond
	longestWait = 2 * time.Second
)

// pacer spaces batches. A lone question leaves at once; while questions keep
// coming the gap doubles, so a burst costs few batches however fast Nodes join.
type pacer struct {
	last time.Time
	gap  time.Duration

	// opened is when the current batch got its first question, and size is how many it had at the last look.
	opened time.Time
	size   int
}

// delay returns how long to hold a batch whose first question arrived now.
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

// backlog describes the questions that wait for a batch.
type backlog struct {
	size int

	// rereads is set if one is about a Node that was read before. The machine
	// of such a Node may have died, so its question waits for the gap alone.
	rereads bool
}

// extend reports whether a batch that is due should wait for another lull.
func (p *pacer) extend(now time.Time, b backlog) bool {
	until := now.Add(lull)
	if p.gap < longestGap || b.rereads || b.size <= p.size || until.Sub(p.opened) > longestWait {
		return false
	}
	p.last, p.size = until, b.size
	return true
}
