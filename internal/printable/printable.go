// Package printable makes text from a cluster or a cloud safe for a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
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
