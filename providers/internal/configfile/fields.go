package configfile

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
)

// field is a member of a target struct, with its key in each format. A key is
// empty if the format does not have it.
type field struct {
	ini, yaml string
	index     []int
}

func iniKey(f field) string  { return f.ini }
func yamlKey(f field) string { return f.yaml }

// fieldsOf lists a struct's keys, with those of embedded and inline structs.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for member := range t.Fields() {
		inline := member.Anonymous || strings.Contains(member.Tag.Get("yaml"), ",inline")
		if inline && member.Type.Kind() == reflect.Struct {
			for _, inner := range fieldsOf(member.Type) {
				inner.index = append([]int{member.Index[0]}, inner.index...)
				fields = append(fields, inner)
			}
		} else if member.IsExported() {
			fields = append(fields, field{
				ini:   tagName(member.Tag.Get("gcfg"), strings.ReplaceAll(member.Name, "_", "-")),
				yaml:  tagName(member.Tag.Get("yaml"), strings.ToLower(member.Name)),
				index: member.Index,
			})
		}
	}
	return fields
}

func tagName(tag, fallback string) string {
	name, _, _ := strings.Cut(tag, ",")
	if name == "-" {
		return ""
	}
	return cmp.Or(name, fallback)
}

// unknownName words the warning for a name that is none of the fields'. It does
// not repeat the name, which may be a piece of a password.
func unknownName(kind, name string, fields []field, key func(field) string) string {
	message := "unknown " + kind + " is ignored"
	if meant := closest(name, fields, key); meant != "" {
		message += fmt.Sprintf("; did you mean %q?", meant)
	}
	return message
}

// closest returns the key that name most resembles in either format's spelling.
func closest(name string, fields []field, key func(field) string) string {
	const maxTypos = 3 // As many as turn "family" into "families".
	name = letters(name)
	best, fewest := "", maxTypos+1
	for _, f := range fields {
		for _, spelling := range []string{letters(f.ini), letters(f.yaml)} {
			if key(f) == "" || spelling == "" || len(name) > len(spelling)+maxTypos {
				continue
			}
			if n := typos(name, spelling); n < fewest && n <= len(spelling)/3 {
				best, fewest = key(f), n
			}
		}
	}
	return best
}

func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("-_ ", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// typos counts the bytes to add, drop, change or swap to turn a into b.
func typos(a, b string) int {
	twoBack, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		twoBack, previous, row = previous, row, twoBack
		row[0] = i + 1
		for j := range len(b) {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], twoBack[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// Spelling returns the key of a section's field as one of the formats writes it.
func Spelling[Section any](ini bool, field string) string {
	member, _ := reflect.TypeFor[Section]().FieldByName(field)
	if ini {
		return member.Tag.Get("gcfg")
	}
	return member.Tag.Get("yaml")
}
