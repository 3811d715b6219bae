package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

const beginMark, endMark = "<!-- Written by make bench. -->\n", "<!-- End of the run. -->\n"

// conditions names the hardware, as far as Linux tells it.
func (b *bench) conditions(took time.Duration) string {
	read := func(path, pattern string) string {
		text, _ := os.ReadFile(path)
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return "unknown"
	}
	var kibibytes float64
	_, _ = fmt.Sscan(read("/proc/meminfo", `MemTotal:\s*(\d+)`), &kibibytes)
	return fmt.Sprintf("Medians over up to %d rounds, with the range of the trials. All processes shared %d cores (%s) and %.0f GiB, with %s. The run took %.0f minutes.\n",
		b.rounds, runtime.NumCPU(), read("/proc/cpuinfo", `model name\s*: (.*)`), kibibytes/(1<<20), runtime.Version(), took.Minutes())
}

// publish replaces the marked part of the page, and the chart.
func publish(dir, report, chart string) error {
	path := filepath.Join(dir, "performance.md")
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMark)
	_, after, marked := strings.Cut(rest, endMark)
	if !marked {
		return fmt.Errorf("%s lacks the lines %q and %q", path, beginMark, endMark)
	}
	return errors.Join(
		os.WriteFile(path, []byte(before+beginMark+"\n"+report+"\n"+endMark+after), 0o600),
		os.WriteFile(filepath.Join(dir, "performance.svg"), []byte(chart), 0o600))
}
