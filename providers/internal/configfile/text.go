package configfile

import (
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
)

// The limits of a file, besides inputs.MaxFileSize.
const (
	maxLines     = 10000
	maxListItems = 1000
	maxUnknown   = 1000

	// MaxNamed limits the entries of a map, such as vCenters or tags.
	MaxNamed = 256
)

const (
	// noBreakSpaces are what indentation becomes when it is copied from a web page.
	noBreakSpaces = "\u00a0\u2007\u202f"

	notUTF8 = "holds a control character, or is not in UTF-8; save the file as UTF-8"
)

// Text returns a file's content as the decoders take it. After a fault it
// returns "", which decodes to nothing.
func Text(r *Report, raw []byte) string { return textOfAtMost(r, raw, maxLines) }

func textOfAtMost(r *Report, raw []byte, mostLines int) string {
	text, err := inputs.Text(raw)
	if err != nil {
		r.Faultf("", "%w", err)
		return ""
	}
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	if strings.Count(strings.TrimSuffix(text, "\n"), "\n") >= mostLines {
		r.Faultf("", "%w", inputs.LimitError(mostLines, "lines"))
		return ""
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = cleanIndentation(line)
	}
	return strings.Join(lines, "\n")
}

// cleanIndentation removes what the libraries refuse or misread at the start of
// a line: byte order marks, no-break spaces, and tabs with nothing after them.
func cleanIndentation(line string) string {
	line = strings.TrimLeft(line, "\ufeff")
	content := strings.TrimLeft(line, " \t"+noBreakSpaces)
	indentation := strings.TrimSuffix(line, content)
	if content == "" && strings.Contains(indentation, "\t") {
		return ""
	}
	return strings.Map(func(r rune) rune {
		if r == '\t' {
			return r
		}
		return ' '
	}, indentation) + content
}

// LooksLikeINI tells INI from YAML by the first line that both would not skip.
func LooksLikeINI(text string) bool {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		separator := strings.IndexAny(line, "=:#")
		return line[0] == '[' || line[0] == ';' || separator > 0 && line[separator] == '='
	}
	return false
}
