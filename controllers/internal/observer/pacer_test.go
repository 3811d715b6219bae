package observer

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestPacerSpacesABurstAndLetsALoneQuestionPass(t *testing.T) {
	var p pacer
	now := time.Unix(1e9, 0)
	var waits []int64
	for range 8 {
		wait := p.delay(now)
		waits, now = append(waits, wait.Milliseconds()), now.Add(wait)
	}
	if diff := cmp.Diff([]int64{0, 25, 100, 400, 750, 750, 750, 750}, waits); diff != "" {
		t.Error(diff)
	}
	if wait := p.delay(now.Add(time.Second)); wait != 0 {
		t.Errorf("a question after a quietPeriod waits %v", wait)
	}
}

func TestPacerExtendsABatchOnlyWhileNodesKeepJoining(t *testing.T) {
	growing := func(look int) backlog { return backlog{size: 1 + look, unconsumed: enoughWork} }
	for name, c := range map[string]struct {
		earlier int // Batches just before this one.
		pending func(look int) backlog
		want    time.Duration
	}{
		"a lone Node":           {0, growing, 0},
		"a short burst":         {2, growing, 100 * time.Millisecond},
		"a long burst":          {8, growing, 1950 * time.Millisecond},
		"the end of a burst":    {8, func(look int) backlog { return growing(min(look, 2)) }, 1050 * time.Millisecond},
		"a reread in a burst":   {8, func(look int) backlog { return backlog{size: 2 + look, rereads: 1, unconsumed: enoughWork} }, longestGap},
		"a late reread":         {8, func(look int) backlog { return backlog{size: 1 + look, rereads: look / 2, unconsumed: enoughWork} }, 950 * time.Millisecond},
		"idle workers":          {8, func(look int) backlog { return backlog{size: 1 + look} }, longestGap},
		"a lone reread":         {0, func(int) backlog { return backlog{size: 1, rereads: 1} }, quietPeriod},
		"Nodes that keep dying": {0, func(look int) backlog { return backlog{size: 1 + look, rereads: 1 + look} }, longestRereadWait},
	} {
		t.Run(name, func(t *testing.T) {
			var p pacer
			opened := time.Unix(1e9, 0)
			for range c.earlier {
				opened = opened.Add(p.delay(opened))
			}
			now := opened.Add(p.delay(opened))
			for look := 0; p.extend(now, c.pending(look)); look++ {
				now = now.Add(quietPeriod)
			}
			if got := now.Sub(opened); got != c.want {
				t.Errorf("the batch waited %v, want %v", got, c.want)
			}
			if wait := p.delay(now); wait == 0 {
				t.Error("the next batch follows without a gap")
			}
		})
	}
}
