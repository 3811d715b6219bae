// Package doctor finds what is wrong with a cluster's shards, Nodes and Services.
// Each check is a pure function of what has been gathered.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/internal/printable"
)

const fewObjects = 5

// Severity says whether a Finding fails the command.
type Severity string

// The severities, in the order of a Report.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one fault, with every object that has it.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    string   `json:"check"`
	Objects  []string `json:"objects"`
	Cause    string   `json:"cause"`
	Fix      string   `json:"fix"`
}

// Report is the output of "multiccm doctor". Its JSON, and the names of the checks, are a promise.
type Report struct {
	Findings []Finding `json:"findings"`
}

// add merges findings that differ only in their objects.
func (r *Report) add(severity Severity, check, cause, fix string, objects ...string) {
	i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Severity == severity && f.Check == check && f.Cause == cause })
	if i < 0 {
		i = len(r.Findings)
		r.Findings = append(r.Findings, Finding{Severity: severity, Check: check, Objects: []string{}, Cause: cause, Fix: fix})
	}
	r.Findings[i].Objects = append(r.Findings[i].Objects, objects...)
}

func (r *Report) sort() {
	for i := range r.Findings {
		r.Findings[i].Objects = slices.Compact(r.Findings[i].Objects) // A holder and a Preflight may say the same.
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
}

// Count returns how many findings have the severity.
func (r Report) Count(severity Severity) int {
	return len(slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Severity != severity }))
}

// Text returns the report for a terminal. wide names every object.
func (r Report) Text(wide bool) string {
	if len(r.Findings) == 0 {
		return "No findings.\n"
	}
	var text strings.Builder
	for _, f := range r.Findings {
		shown := fewObjects
		if wide {
			shown = len(f.Objects)
		}
		title := fmt.Sprintf("%s %s %s", strings.ToUpper(string(f.Severity)), f.Check, printable.Some(f.Objects, shown))
		text.WriteString(printable.Line(strings.TrimSpace(title)) + "\n")
		var rows [][]string
		label := "Cause:"
		for line := range strings.SplitSeq(f.Cause, "\n") {
			rows, label = append(rows, []string{label, line}), ""
		}
		text.WriteString(printable.Table("  ", append(rows, []string{"Fix:", f.Fix})) + "\n")
	}
	fmt.Fprintf(&text, "Errors: %d. Warnings: %d.\n", r.Count(Error), r.Count(Warning))
	return text.String()
}
