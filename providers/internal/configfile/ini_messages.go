package configfile

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

const (
	badBackslash = `a backslash needs quoting: put the value in double quotes and double each backslash, as in "DOMAIN\\user"`
	badQuote     = `a double quote is not closed; write \" for one that is part of the value`
	badHeader    = `a section header must look like [Name] or [Name "subsection"]`
	badLine      = `is neither "key = value", a [section] header nor a comment`

	doubtComment      = `"#" or ";" starts a comment here; put the value in double quotes if it is part of it`
	doubtContinuation = "a backslash at the end of the line makes the next line part of the value"
	doubtNoBreakSpace = "a no-break space before or after the value may be read as part of it"
)

var noBreakSpaceAtEdge = regexp.MustCompile(`^\s*=\s*[` + noBreakSpaces + `]|[` + noBreakSpaces + `]\s*$`)

// reportINI replaces an error of gcfg, which may quote the file, by fixed words.
func reportINI(r *Report, key string, first iniLine, err error) {
	message, line := err.Error(), 1
	_, _ = fmt.Sscanf(message, "%d:", &line) // A panic has no line.
	explanation := badLine
	switch {
	case strings.Contains(message, "NUL"), strings.Contains(message, "UTF-8"):
		key, explanation = "", notUTF8
	case line == 1 && first.isHeader:
		key, explanation = "", badHeader
	case strings.Contains(message, "unquoted"), strings.Contains(message, "escape"):
		explanation = badBackslash
	case strings.Contains(message, "not terminated"):
		explanation = badQuote
	case !first.isHeader:
		explanation = "a key must come after a [section] header"
	}
	r.Faultf(key, "line %d: %s", first.number+line-1, explanation)
}

// checkINIHeader returns a section's name for messages, and its fields. The name
// is empty if the section is ignored.
func checkINIHeader(r *Report, header iniLine, file reflect.Type) (key string, fields []reflect.StructField) {
	if !header.isHeader {
		return "", nil
	}
	subsection := strings.Trim(header.rest, " \t\"]")
	sections := iniFormat.fields(file)
	field, found := findINI(header.name, sections)
	switch {
	case !found:
		if r.admitUnknown() {
			r.Warnf("", "line %d: unknown section is ignored%s", header.number, iniFormat.suggest(header.name, sections))
		}
	case field.Type.Kind() == reflect.Map:
		return iniFormat.entryKey(iniFormat.key(field), subsection), iniFormat.fields(field.Type.Elem())
	case subsection != "":
		r.Warnf(iniFormat.key(field), "line %d: section is ignored, because it takes no subsection name", header.number)
	default:
		return iniFormat.key(field), iniFormat.fields(field.Type)
	}
	return "", nil
}

// warnOfINI reports unknown keys, whose lines gcfg's own warnings lack, and the
// ways in which valid syntax mangles a password.
func warnOfINI(r *Report, section string, fields []reflect.StructField, lines []iniLine) {
	for _, line := range lines {
		if line.name == "" {
			continue
		}
		field, found := findINI(line.name, fields)
		key := section + "." + iniFormat.key(field)
		switch {
		case !found:
			if r.admitUnknown() {
				r.Warnf(section, "line %d: unknown key is ignored%s", line.number, iniFormat.suggest(line.name, fields))
			}
		case strings.Contains(line.rest, "\n"):
			r.Warnf(key, "line %d: %s", line.number, doubtContinuation)
		case line.commentMayBeValue():
			r.Warnf(key, "line %d: %s", line.number, doubtComment)
		case noBreakSpaceAtEdge.MatchString(line.rest):
			r.Warnf(key, "line %d: %s", line.number, doubtNoBreakSpace)
		}
	}
}

// commentMayBeValue is true for "key = abc#def" and "key = #def".
func (l iniLine) commentMayBeValue() bool {
	if strings.TrimSpace(l.rest) == "=" {
		return len(l.comment) > 1 && l.comment[1] > ' '
	}
	return l.comment != "" && l.rest != "" && strings.TrimRight(l.rest, "\" \t") == l.rest
}
