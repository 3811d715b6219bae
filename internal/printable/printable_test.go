package printable

import "testing"

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`zürich "a" \b`:    `zürich "a" \b`,
		"\x1b[2Jcleared":   `\x1b[2Jcleared`,
		"one\r\ntwo\tcols": `one\r\ntwo\tcols`,
		"\u009b31m":        `\u009b31m`,
		"a\u202eb":         `a\u202eb`,
		"\x9b31m":          "\uFFFD31m",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}
