// Command bench measures multiccm beside the floor and the stock CCMs, on a
// real API server and simulated clouds. It needs Linux and an idle machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

// bench is one run.
type bench struct {
	rounds             int
	scenarios, entries *regexp.Regexp
	profiles, docs     string
	results            results
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	b := &bench{scenarios: regexp.MustCompile(""), entries: regexp.MustCompile("")}
	flag.IntVar(&b.rounds, "rounds", 5, "How often to go through the scenarios. Some have several trials in a round, and some long ones run only once.")
	flag.TextVar(b.scenarios, "run", b.scenarios, "Run only the scenarios that match: "+scenarioNames()+".")
	flag.TextVar(b.entries, "who", b.entries, "Run only the contenders whose names match.")
	flag.StringVar(&b.profiles, "profiles", "", "A `directory` for multiccm's CPU and heap profiles of each burst of new or dead Nodes.")
	flag.StringVar(&b.docs, "docs", "", "The `directory` whose performance.md and performance.svg get the results.")
	flag.Parse()

	started := time.Now()
	failures := b.playAll(ctx)
	report := b.results.tables() + "\n" + b.conditions(time.Since(started))
	fmt.Print(report)
	if b.docs != "" {
		failures = errors.Join(failures, publish(b.docs, report, b.results.chart()))
	}
	if count := strings.Count(report, missedMark); count > 0 {
		failures = errors.Join(failures, fmt.Errorf("%d targets were missed", count))
	}
	return failures
}

// playAll goes through the scenarios once for each round. The two sides of a ratio then run
// one after the other, and a slow minute of the machine hits both. It goes on after a
// scenario has failed, as the others' results are still worth having.
func (b *bench) playAll(ctx context.Context) error {
	all := scenarios()
	failures := make([]error, len(all))
	for round := range b.rounds {
		var waiting sync.WaitGroup
		for i, s := range all {
			play := func() {
				if err := b.play(ctx, s); err != nil {
					failures[i] = fmt.Errorf("scenario %s: %w", s.name, err)
					fmt.Fprintln(os.Stderr, "bench: scenario", s.name, "has failed")
				}
			}
			switch {
			case !b.scenarios.MatchString(s.name), s.once && round > 0, failures[i] != nil:
			case s.idle:
				waiting.Go(play)
			default:
				play()
			}
		}
		waiting.Wait()
	}
	return errors.Join(failures...)
}
