// Command bench measures multiccm beside the floor and the stock CCMs, on a
// real API server and simulated clouds. It needs Linux and an idle machine.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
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
	flag.IntVar(&b.rounds, "rounds", 3, "How often to repeat each scenario. 10000, handover and inventory run twice at most, and idle once.")
	flag.TextVar(b.scenarios, "run", b.scenarios, "Run only the scenarios that match: 1000, clouds, 5000, 10000, handover, inventory, idle.")
	flag.TextVar(b.entries, "who", b.entries, "Run only the contenders whose names match.")
	flag.StringVar(&b.profiles, "profiles", "", "A `directory` for multiccm's CPU and heap profiles of each burst.")
	flag.StringVar(&b.docs, "docs", "", "The `directory` whose performance.md and performance.svg get the results.")
	flag.Parse()

	started := time.Now()
	for _, s := range scenarios() {
		if b.scenarios.MatchString(s.name) {
			if err := b.play(ctx, s); err != nil {
				return fmt.Errorf("scenario %s: %w", s.name, err)
			}
		}
	}
	report := b.results.table() + "\n" + b.conditions(time.Since(started))
	fmt.Print(report)
	if b.docs == "" {
		return nil
	}
	return publish(b.docs, report, b.results.chart())
}
