package configfile

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
)

const doubtPunctuation = `a first word that starts with "!", "&" or "#" is not part of the value; use single quotes if it should be`

var (
	// yamlErrorLine finds the line in an error of the library.
	yamlErrorLine = regexp.MustCompile(`^(?:yaml: )?(line \d+): `)

	// yamlLostWord finds a key whose value begins with a tag or a comment, or is only an anchor.
	yamlLostWord = regexp.MustCompile(`^(?:[^#]*[{,])?\s*["']?(\w+)["']?:\s+(?:![^!]|#\S|[!&][^\s,}]*\s*(?:[,}#]|$))`)
)

// reportYAML replaces an error of the library, which may quote the file, by fixed words.
func reportYAML(r *Report, key string, err error, text string) {
	if errors.Is(err, inputs.ErrLimit) {
		r.Faultf(key, "%w", err)
	} else if wrongType, ok := errors.AsType[*yaml.TypeError](err); ok {
		for _, message := range wrongType.Errors {
			r.Faultf(key, `%s: must be made of "key: value" lines`, yamlLine(message))
		}
	} else {
		r.Faultf(key, "%s", explainYAMLSyntax(err.Error(), text))
	}
}

// yamlLine returns "line N", or "" if the library's message names none.
func yamlLine(message string) string {
	if match := yamlErrorLine.FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

func explainYAMLSyntax(message, text string) string {
	line := yamlLine(message)
	hint := "check the indentation, and put values that hold punctuation in single quotes"
	anchor, isAlias := strings.CutPrefix(message, "yaml: unknown anchor '")
	switch {
	case isAlias:
		line = lineOf(text, "*"+strings.TrimSuffix(anchor, "' referenced"))
		hint = `a value that starts with "*" is an alias; put it in single quotes`
	case strings.Contains(message, "control characters"), strings.Contains(message, "UTF-8"):
		return notUTF8
	case strings.Contains(text, ":\u00a0"):
		line, hint = lineOf(text, ":\u00a0"), "a colon is followed by a no-break space; type a plain one"
	case strings.HasPrefix(text, "```"):
		hint = "remove the lines of backticks, which are Markdown"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		hint = "a backslash in double quotes is an escape; use single quotes"
	case strings.Contains(message, "end of stream"):
		hint = "a quote is not closed"
	case strings.Contains(message, "tab character"), strings.Contains(message, "cannot start any token"):
		hint = "indent with spaces, not tabs, and put a value that starts with punctuation in single quotes"
	}
	if line == "" {
		return "not valid YAML: " + hint
	}
	return fmt.Sprintf("near %s: not valid YAML: %s", line, hint)
}

// lineOf returns "line N" for the first place where text holds part.
func lineOf(text, part string) string {
	before, _, _ := strings.Cut(text, part)
	return fmt.Sprint("line ", 1+strings.Count(before, "\n"))
}

// warnOfYAML reports what is valid but may not mean what its author meant.
func warnOfYAML(r *Report, text string, file reflect.Type) {
	// An error of the library names the struct's type, and not the section.
	structs, scalarKeys := map[string][]reflect.StructField{}, map[string]bool{}
	indexYAML(file, structs, scalarKeys)

	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.SetStrict(true)
	decodeNext := func(into any) error { return panics.Recover(func() error { return decoder.Decode(into) }) }
	if strict, ok := errors.AsType[*yaml.TypeError](decodeNext(reflect.New(yamlFormat.rawType(file)).Interface())); ok {
		for _, message := range strict.Errors {
			key, structName, isUnknown := strings.Cut(message, " not found in type ")
			if isUnknown && r.admitUnknown() {
				_, key, _ = strings.Cut(key, ": field ")
				r.Warnf("", "%s: unknown key is ignored%s", yamlLine(message), yamlFormat.suggest(key, structs[structName]))
			} else if strings.Contains(message, " already set in ") {
				r.Warnf("", "%s: %s", yamlLine(message), repeatedKey)
			}
		}
	}
	var second *Ignored // It stays nil for an empty document.
	if err := decodeNext(&second); second != nil || err != nil && !errors.Is(err, io.EOF) {
		r.Warnf("", `only the first YAML document is read; what follows its "---" is ignored`)
	}
	for i, line := range strings.Split(text, "\n") {
		if match := yamlLostWord.FindStringSubmatch(line); match != nil && scalarKeys[match[1]] {
			r.Warnf(match[1], "line %d: %s", i+1, doubtPunctuation)
		}
	}
}

// indexYAML collects the structs in t by the name of their raw type, and the keys that take one value.
func indexYAML(t reflect.Type, structs map[string][]reflect.StructField, scalarKeys map[string]bool) {
	t = pointeeType(t)
	if t.Kind() == reflect.Map {
		indexYAML(t.Elem(), structs, scalarKeys)
	} else if isSection(t) {
		structs[yamlFormat.rawType(t).String()] = yamlFormat.fields(t)
		for _, field := range yamlFormat.fields(t) {
			if !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice}, pointeeType(field.Type).Kind()) {
				scalarKeys[yamlFormat.key(field)] = true
			}
			indexYAML(field.Type, structs, scalarKeys)
		}
	}
}
