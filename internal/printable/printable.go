// Package printable makes text from a cluster or a cloud safe for a terminal.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// Line returns text as one line in which nothing can move the cursor, change the
// colours or reorder what is shown. Such characters appear as Go escapes.
func Line(text string) string {
	var line strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\uFFFD") {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}

// Lines is Line for each line of text.
func Lines(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		lines.WriteString(Line(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return lines.String()
}

// JSON returns the same document, with JSON's escapes for what Line would escape.
func JSON(document []byte) string {
	var text strings.Builder
	for _, r := range string(document) {
		if unicode.IsPrint(r) || r == '\n' {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// Table aligns rows in columns, as kubectl does.
func Table(indent string, rows [][]string) string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Line(cell)
		}
		_, _ = fmt.Fprintln(columns, indent+strings.Join(cells, "\t")) // A Builder does not fail.
	}
	_ = columns.Flush()
	return table.String()
}

// Some joins the first few of names, and counts the rest.
func Some(names []string, few int) string {
	if len(names) <= few {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
}
