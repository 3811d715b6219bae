package configfile

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const (
	iniTag  = "gcfg"
	yamlTag = "yaml"

	repeatedKey = "the key is repeated; the later value counts"
)

// fields returns the fields of a struct that the format has a key for, with
// those of embedded structs.
func (f format) fields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(pointeeType(t)), func(field reflect.StructField) bool {
		return field.Anonymous || !field.IsExported() || f.key(field) == "-"
	})
}

// key returns a field's key. Without a tag, each library derives it from the name.
func (f format) key(field reflect.StructField) string {
	if f.tag == yamlTag {
		return cmp.Or(field.Tag.Get(f.tag), strings.ToLower(field.Name))
	}
	return cmp.Or(field.Tag.Get(f.tag), field.Name)
}

func joinKey(parent, name string) string { return strings.TrimPrefix(parent+"."+name, ".") }

// Spelling returns the key of a section's field as one of the formats writes it.
func Spelling[Section any](ini bool, field string) string {
	member, _ := reflect.TypeFor[Section]().FieldByName(field)
	if ini {
		return member.Tag.Get(iniTag)
	}
	return member.Tag.Get(yamlTag)
}

// findINI returns the field that has a key or section, in any letter case.
func findINI(name string, fields []reflect.StructField) (_ reflect.StructField, found bool) {
	for _, field := range fields {
		if strings.EqualFold(iniFormat.key(field), name) {
			return field, true
		}
	}
	return reflect.StructField{}, false
}

// suggest returns a question that offers the key most like name, or "" if none is
// close. It knows the spellings of both formats.
func (f format) suggest(name string, fields []reflect.StructField) string {
	const maxTypos = 3 // As many as turn "family" into "families".
	name = letters(name)
	suggestion, fewest := "", maxTypos+1
	for _, field := range fields {
		for _, spelling := range []string{f.key(field), field.Tag.Get(iniTag), field.Tag.Get(yamlTag)} {
			spelling = letters(spelling)
			if len(name) > len(spelling)+maxTypos {
				continue
			}
			if n := typos(name, spelling); spelling != "" && n < fewest && n <= len(spelling)/3 {
				suggestion, fewest = fmt.Sprintf("; did you mean %q?", f.key(field)), n
			}
		}
	}
	return suggestion
}

// letters returns a name in lower case, without separators.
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
