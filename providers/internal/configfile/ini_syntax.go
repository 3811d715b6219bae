package configfile

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"gopkg.in/gcfg.v1/scanner"
	"gopkg.in/gcfg.v1/token"
)

const (
	badBackslash = `a backslash needs quoting: put the value in double quotes and double each backslash, as in "DOMAIN\\user"`
	badQuote     = `a double quote is not closed; write \" for one that is part of the value`
	badHeader    = `a section header must look like [Name] or [Name "subsection"]`
	badLine      = `is neither "key = value", a [section] header nor a comment`

	doubtComment      = `"#" or ";" starts a comment here; put the value in double quotes if it is part of it`
	doubtContinuation = "a backslash at the end of the line makes the next line part of the value"
)

// statement is a section header, or a key with or without a value.
type statement struct {
	line   int
	header bool
	name   string

	// value is a header's subsection, or a key's value.
	value    string
	hasValue bool

	fault, doubt string
}

// statements parses INI text. It uses gcfg's scanner but not its parser, which
// stops at the first fault, quotes values and gives no line for a bad one.
func statements(text string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		rest, line := []byte(text), 1
		for len(rest) > 0 {
			rest = bytes.TrimLeft(rest, blanks)
			scanned := scanLine(rest)
			if len(scanned.kinds) > 0 && !yield(scanned.statement(line)) {
				return
			}
			line += bytes.Count(rest[:scanned.length], []byte("\n"))
			rest = rest[scanned.length:]
		}
	}
}

// scannedLine is the tokens of one line and of those that continue it.
type scannedLine struct {
	kinds        []token.Token
	texts        []string
	length       int
	fault, doubt string
}

// scanLine starts a scanner of its own, so that a fault spoils only its line.
func scanLine(src []byte) scannedLine {
	var (
		line scannedLine
		scan scanner.Scanner
		end  int
	)
	file := token.NewFileSet().AddFile("", 1, len(src))
	scan.Init(file, src, func(_ token.Position, message string) {
		if line.fault == "" {
			line.fault = explainINI(message)
		}
	}, 0)
	for line.fault == "" {
		pos, kind, text := scan.Scan()
		end = file.Offset(pos)
		if kind == token.EOL || kind == token.EOF {
			break
		}
		if n := len(line.kinds); n > 0 && line.kinds[n-1] == token.ASSIGN {
			end += len(text)
			line.doubt = doubtAbout(text, src[end:])
		}
		line.kinds, line.texts = append(line.kinds, kind), append(line.texts, text)
	}
	line.length = len(src)
	if i := bytes.IndexByte(src[end:], '\n'); i >= 0 {
		line.length = end + i + 1
	}
	return line
}

// explainINI replaces a message of the scanner, which may quote a character.
func explainINI(message string) string {
	switch {
	case strings.HasPrefix(message, "unquoted"), strings.HasPrefix(message, "unknown escape"):
		return badBackslash
	case strings.HasPrefix(message, "string not terminated"):
		return badQuote
	}
	return badLine
}

// doubtAbout spots the two ways in which valid syntax mangles a password.
func doubtAbout(value string, after []byte) string {
	switch {
	case strings.Contains(value, "\n"):
		return doubtContinuation
	case strings.HasSuffix(value, `"`) || len(after) < 2:
		return ""
	case (after[0] == '#' || after[0] == ';') && (value != "" || after[1] > ' '):
		return doubtComment
	}
	return ""
}

func (l scannedLine) statement(line int) statement {
	s := statement{line: line, header: l.kinds[0] == token.LBRACK, fault: l.fault, doubt: l.doubt}
	is := func(kinds ...token.Token) bool { return slices.Equal(l.kinds, kinds) }
	switch {
	case is(token.IDENT):
		s.name = l.texts[0]
	case is(token.IDENT, token.ASSIGN, token.STRING):
		s.name, s.value, s.hasValue = l.texts[0], unquote(l.texts[2]), true
	case is(token.LBRACK, token.IDENT, token.RBRACK):
		s.name = l.texts[1]
	case is(token.LBRACK, token.IDENT, token.STRING, token.RBRACK) && l.texts[2] != `""`:
		s.name, s.value, s.hasValue = l.texts[1], unquote(l.texts[2]), true
	case s.header:
		s.fault = badHeader
	default:
		s.fault = badLine
	}
	return s
}

// unquote drops the quotes of a scanned string and resolves its escapes.
func unquote(literal string) string {
	var value strings.Builder
	escaped := false
	for _, r := range literal {
		switch {
		case !escaped && (r == '\\' || r == '"'), r == '\n':
		case escaped && r == 'n':
			value.WriteByte('\n')
		case escaped && r == 't':
			value.WriteByte('\t')
		default:
			value.WriteRune(r)
		}
		escaped = !escaped && r == '\\'
	}
	return value.String()
}
