package configfile

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"gopkg.in/gcfg.v1"

	"github.com/multiccm/multiccm/internal/panics"
)

var (
	// iniFormat decodes values as *[]string, the one type for which gcfg takes
	// an empty value, a key without a value, and a repeated key.
	iniFormat = format{
		tag:      iniTag,
		rawValue: reflect.TypeFor[*[]string](),
		set:      setINI,
		entryKey: func(key, name string) string { return fmt.Sprintf("%s %.253q", key, name) },
	}

	// iniLinePattern matches a line, with those that a final backslash joins to it.
	// Its groups are a header's bracket, the name, the rest, and the comment.
	iniLinePattern = regexp.MustCompile(`[ \t]*(\[?)[ \t]*([\pL\pN-]*)((?:[^\n;#"\\]|\\["\n]|"(?:[^\n"\\]|\\.)*")*)(.*)\n?`)
)

type iniLine struct {
	number                    int
	isHeader                  bool
	text, name, rest, comment string
}

// DecodeINI reads the result of Text into a struct with gcfg tags. Each field of
// T is a section: a struct, or a map of structs by subsection name. Messages
// spell keys as Global.port and VirtualCenter "name".port.
func DecodeINI[T any](r *Report, text string, into *T) {
	target := reflect.ValueOf(into).Elem()
	raw := reflect.New(iniFormat.rawType(target.Type()))
	// gcfg stops at the first error, so each section gets a call of its own.
	for _, lines := range splitINI(text) {
		var section strings.Builder
		for _, line := range lines {
			section.WriteString(line.text)
		}
		key, fields := checkINIHeader(r, lines[0], target.Type())
		err := panics.Recover(func() error { return gcfg.FatalOnly(gcfg.ReadStringInto(raw.Interface(), section.String())) })
		if err != nil {
			reportINI(r, key, lines[0], err)
		} else if key != "" {
			warnOfINI(r, key, fields, lines[1:])
		}
	}
	iniFormat.convert(r, "", raw.Elem(), target)
}

// splitINI returns the lines of text, cut before each header.
func splitINI(text string) [][]iniLine {
	var sections [][]iniLine
	number := 1
	for _, m := range iniLinePattern.FindAllStringSubmatch(text, -1) {
		line := iniLine{number: number, text: m[0], isHeader: m[1] != "", name: m[2], rest: m[3], comment: m[4]}
		number += strings.Count(line.text, "\n")
		if line.isHeader || len(sections) == 0 {
			sections = append(sections, nil)
		}
		sections[len(sections)-1] = append(sections[len(sections)-1], line)
	}
	return sections
}

// setINI stores the values of a key. Without any, it empties a list or sets a flag.
func setINI(raw, target reflect.Value) (warning string, err error) {
	values := *raw.Interface().(*[]string)
	kind := pointeeType(target.Type()).Kind()
	switch {
	case kind == reflect.Slice:
		return "", setText(target, strings.Join(values, ","))
	case len(values) == 0 && kind == reflect.Bool:
		return "", setText(target, "true")
	case len(values) == 0:
		return "", errors.New(`needs "=" and a value`)
	case len(values) > 1:
		warning = repeatedKey
	}
	return warning, setText(target, values[len(values)-1])
}
