package observer

import "time"

const (
	shortestGap = 25 * time.Millisecond
	longestGap  = 750 * time.Millisecond

	// A burst is over once no Node has joined for quietPeriod. Until then, a batch
	// of new Nodes may wait longer than the gap, but no longer than longestWait.
	quietPeriod = 100 * time.Millisecond
	longestWait = 2 * time.Second

	// enoughWork is how many Nodes keep the workers busy for as long as a lookup takes.
	// With fewer in their queue, a batch does not wait for the end of a burst.
	enoughWork = 100

	// longestRereadWait is how long a batch without a new Node may wait for more.
	longestRereadWait = time.Second
)

// pacer decides when to send the next batch. A single new Node is sent at once.
// While more keep coming, the gap between batches grows, so a burst costs few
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
	p.last, p.gap = now.Add(wait), min(4*p.gap, longestGap)
	return wait
}

// backlog describes the Nodes that wait for a batch.
type backlog struct {
	size int

	// rereads counts those that have been looked up before.
	rereads int

	// unconsumed counts the other Nodes, whose results wait for a worker.
	unconsumed int
}

// extend reports whether a batch that is due should wait for another quietPeriod.
func (p *pacer) extend(now time.Time, b backlog) bool {
	until := now.Add(quietPeriod)
	if b.size <= p.size || until.Sub(p.opened) > p.patience(b) {
		return false
	}
	p.last, p.size = until, b.size
	return true
}

// patience returns for how long a batch may wait while it keeps growing.
func (p *pacer) patience(b backlog) time.Duration {
	switch {
	case b.rereads == b.size:
		return longestRereadWait // Machines often die in groups.
	case b.rereads == 0 && p.gap == longestGap && b.unconsumed >= enoughWork:
		return longestWait
	}
	return 0 // A machine that may have died does not wait for a burst of new ones to end.
}
