package configfile

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
)

const doubtPunctuation = `a first word that starts with "!", "&" or "#" is not part of the value; use single quotes if it should be`

var (
	// yamlErrorLine finds the line in an error of the library.
	yamlErrorLine = regexp.MustCompile(`^(?:yaml: )?(line \d+): `)

	// yamlUnknownKey finds the key and the struct in an error of UnmarshalStrict.
	yamlUnknownKey = regexp.MustCompile(`(?s)^line \d+: field (.*) not found in type (.*)$`)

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
		before, _, _ := strings.Cut(text, "*"+strings.TrimSuffix(anchor, "' referenced"))
		line = fmt.Sprint("line ", 1+strings.Count(before, "\n"))
		hint = `a value that starts with "*" is an alias; put it in single quotes`
	case strings.Contains(message, "control characters"), strings.Contains(message, "UTF-8"):
		return notUTF8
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

// warnOfYAML reports what is valid but may not mean what its author meant.
func warnOfYAML(r *Report, text string, file reflect.Type) {
	// An error of the library names the struct's type, and not the section.
	structs, textKeys := map[string][]reflect.StructField{}, map[string]bool{}
	indexYAML(file, structs, textKeys)

	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.SetStrict(true)
	decodeNext := func(into any) error { return panics.Recover(func() error { return decoder.Decode(into) }) }
	if strict, ok := errors.AsType[*yaml.TypeError](decodeNext(reflect.New(yamlFormat.rawType(file)).Interface())); ok {
		for _, message := range strict.Errors {
			if match := yamlUnknownKey.FindStringSubmatch(message); match != nil {
				_, warning := yamlFormat.find("key", match[1], structs[match[2]])
				r.Warnf("", "%s: %s", yamlLine(message), warning)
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
		if match := yamlLostWord.FindStringSubmatch(line); match != nil && textKeys[match[1]] {
			r.Warnf(match[1], "line %d: %s", i+1, doubtPunctuation)
		}
	}
}

// indexYAML collects the structs in t by the name of their raw type, and the keys that take text.
func indexYAML(t reflect.Type, structs map[string][]reflect.StructField, textKeys map[string]bool) {
	t = pointeeType(t)
	if t.Kind() == reflect.Map {
		indexYAML(t.Elem(), structs, textKeys)
	} else if isSection(t) {
		structs[yamlFormat.rawType(t).String()] = yamlFormat.fields(t)
		for _, field := range yamlFormat.fields(t) {
			if field.Type.Kind() == reflect.String {
				textKeys[yamlFormat.key(field)] = true
			}
			indexYAML(field.Type, structs, textKeys)
		}
	}
}
