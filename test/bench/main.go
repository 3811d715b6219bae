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
	flag.IntVar(&b.rounds, "rounds", 5, "How often to repeat each scenario. The long ones run less often.")
	flag.TextVar(b.scenarios, "run", b.scenarios, "Run only the scenarios that match: "+scenarioNames()+".")
	flag.TextVar(b.entries, "who", b.entries, "Run only the contenders whose names match.")
	flag.StringVar(&b.profiles, "profiles", "", "A `directory` for multiccm's CPU and heap profiles of each burst.")
	flag.StringVar(&b.docs, "docs", "", "The `directory` whose performance.md and performance.svg get the results.")
	flag.Parse()

	started := time.Now()
	var failures error
	for _, s := range scenarios() {
		if b.scenarios.MatchString(s.name) {
			if err := b.play(ctx, s); err != nil { // The other scenarios' results are still worth having.
				failures = errors.Join(failures, fmt.Errorf("scenario %s: %w", s.name, err))
				fmt.Fprintln(os.Stderr, "bench:", s.name, "has failed:", err)
			}
		}
	}
	report := b.results.tables() + "\n" + b.conditions(time.Since(started))
	fmt.Print(report)
	if b.docs != "" && failures == nil {
		failures = publish(b.docs, report, b.results.chart())
	}
	if count := strings.Count(report, missedMark); count > 0 {
		failures = errors.Join(failures, fmt.Errorf("%d targets were missed", count))
	}
	return failures
}
