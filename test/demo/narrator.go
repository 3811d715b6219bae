package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// narrator writes plain text that survives being pasted. It drops write errors,
// as a reader that has left is no reason to skip the cleanup.
type narrator struct{ out io.Writer }

func (n narrator) say(format string, args ...any) { _, _ = fmt.Fprintf(n.out, format+"\n", args...) }

// table prints aligned columns, indented under a step's title.
func (n narrator) table(rows [][]string) {
	w := tabwriter.NewWriter(n.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, "   "+strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

// shellLine joins words into a command, quoting those that a shell would change.
func shellLine(words ...string) string {
	plain := regexp.MustCompile(`^[\w./=-]+$`)
	var quoted []string
	for _, word := range words {
		if !plain.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted = append(quoted, word)
	}
	return strings.Join(quoted, " ")
}

// progressPeriod is how long the demo may be silent while its servers start.
const progressPeriod = 5 * time.Second

// showProgress says how long the wait has lasted, until stop is called.
func (n narrator) showProgress() (stop func()) {
	started, ticker := time.Now(), time.NewTicker(progressPeriod)
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopping:
				return
			case <-ticker.C:
				n.say("   Still starting, after %s.", time.Since(started).Round(time.Second))
			}
		}
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}
