// Package differential gives the stock AWS CCM and multiccm the same random changes,
// and compares what they make of them. See README.md.
package differential

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first sequence")
	sequences = flag.Uint64("sequences", 3, "how many sequences to run, with consecutive seeds")
	patience  = flag.Duration("patience", 20*time.Second, "how long a difference may wait for a program's retry")
)

// The servers that all sequences share. Both start on first use.
var (
	clusters = cluster.Pool{Options: cluster.Options{NoAudit: true}}
	accounts moto.Shared
)

func TestMain(m *testing.M) {
	code := clusters.Run(m)
	accounts.Close()
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDifferential(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			s := generate(seed)
			t.Logf("%d steps, with %q", s.steps(), s.global())
			p := newPair(t, s.global(), s.global())
			for i, r := range s.rounds {
				t.Logf("round %d: %v", i+1, r)
				p.play(r)
				if unexplained := p.compare(r, *patience); len(unexplained) > 0 {
					p.report(unexplained)
				}
			}
			t.Logf("allowed differences: %q", slices.Sorted(maps.Keys(p.used)))
		})
	}
}

func TestAProgramThatBehavesOtherwiseIsCaught(t *testing.T) {
	p := newPair(t, nil, sequence{sharedProbe: true}.global())
	nodes := round{nodes: []nodeStep{{join, "node1", "front"}}}
	p.play(nodes)
	services := round{services: []serviceStep{{after: &service{name: "service1", nodePorts: 30010}}}}
	p.play(services)

	got := fmt.Sprint(p.compare(services, 0))
	for _, want := range []string{"Target=TCP:30010", "Target=HTTP:10256/healthz"} {
		if !strings.Contains(got, want) {
			t.Errorf("the differences lack %q: %s", want, got)
		}
	}
}

func (r round) String() (text string) {
	if r.takeOver {
		text = fmt.Sprintf("take-over, killing at write %d", r.killAt)
	}
	for _, step := range r.nodes {
		text += fmt.Sprintf("\n%s %s %s", step.action, step.name, step.pool)
	}
	for _, step := range r.services {
		text += "\n" + step.String()
	}
	return text
}

// pair is the two sides of a sequence.
type pair struct {
	t           *testing.T
	stock, ours *side
	history
	// used has the names of the rules that have allowed something.
	used map[string]bool
	// reported has the differences that have failed the test already.
	reported map[fact]bool
}

func newPair(t *testing.T, stockGlobal, ourGlobal []string) *pair {
	t.Helper()
	p := &pair{t: t, stock: newSide(t, stockGlobal), ours: newSide(t, ourGlobal), history: newHistory(), used: map[string]bool{}, reported: map[fact]bool{}}
	p.stock.start(true)
	p.ours.start(false)
	return p
}

func (p *pair) sides() []*side { return []*side{p.stock, p.ours} }

// play takes a round's steps on both sides, and waits until both have settled.
func (p *pair) play(r round) {
	p.t.Helper()
	p.record(r)
	if r.takeOver {
		p.takeOver(r)
		return
	}
	for _, s := range p.sides() {
		s.apply(r)
	}
	for _, s := range p.sides() {
		s.settle(r)
	}
}

func (p *pair) takeOver(r round) {
	p.t.Helper()
	for _, s := range p.sides() {
		interrupted := s.applyAndKill(r)
		before := s.snapshot()
		if s.isStock {
			p.found = s.state()
		}
		s.start(!s.isStock)
		s.settle(r)
		var kept []string
		for name := range p.live {
			kept = append(kept, s.ids["<"+name+">"])
		}
		p.t.Logf("%v took over; its predecessor was interrupted: %v", s, interrupted)
		for _, call := range recreations(s.account.Writes(), before, s.snapshot(), kept, interrupted) {
			p.t.Errorf("%v recreated what it took over: %v", s, call.Form)
		}
	}
	p.stock, p.ours = p.ours, p.stock
}

// compare returns the new differences that no rule allows. While there are any, it
// looks again whenever a program has made another attempt.
func (p *pair) compare(r round, patience time.Duration) []difference {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	for {
		read := time.Now()
		c := comparison{history: p.history, stock: p.stock.state(), ours: p.ours.state(), stockFailures: p.stock.stockFailures()}
		unexplained, used := c.unexplained()
		unexplained = slices.DeleteFunc(unexplained, func(d difference) bool { return p.reported[d.fact] })
		retried := func(context.Context) error {
			if p.stock.lastActive().After(read) || p.ours.lastActive().After(read) {
				return nil
			}
			return os.ErrDeadlineExceeded
		}
		if len(unexplained) == 0 || ctx.Err() != nil || cluster.Poll(ctx, retried) != nil {
			maps.Copy(p.used, used)
			return unexplained
		}
		for _, s := range p.sides() {
			s.settle(r)
		}
	}
}

func (p *pair) report(unexplained []difference) {
	p.t.Helper()
	var text strings.Builder
	for _, d := range unexplained {
		p.reported[d.fact] = true
		fmt.Fprintln(&text, d)
	}
	p.t.Errorf("no rule allows:\n%sThe stock CCM's failures: %v\nThe end of multiccm's log:\n%s", &text, p.stock.stockFailures(), p.ours.program.Tail(12))
}
