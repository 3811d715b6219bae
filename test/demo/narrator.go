package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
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
