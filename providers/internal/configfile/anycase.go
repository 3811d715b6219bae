package configfile

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// DecodeAnyCase reads the result of Text into a struct with yaml tags and no sections. The
// file is JSON or YAML, and its keys count in any letter case, as Azure's CCM reads them.
//
// It returns the other keys that match known, which the caller has to report.
func DecodeAnyCase[T any](r *Report, text string, into *T, known *regexp.Regexp) (others []string) {
	var values map[string]yamlValue
	err := yamlLimits.Check([]byte(text))
	if err == nil {
		err = unmarshalYAML([]byte(text), &values)
	}
	if err != nil {
		reportYAML(r, "", err, text)
		return nil
	}
	target := reflect.ValueOf(into).Elem()
	fields := yamlFormat.fields(target.Type())
	seen := map[int]bool{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(fields, func(field reflect.StructField) bool { return strings.EqualFold(yamlFormat.key(field), key) })
		switch {
		case i >= 0 && seen[i]:
			r.Faultf(yamlFormat.key(fields[i]), "the key is given in two spellings")
		case i >= 0:
			seen[i] = true
			yamlFormat.convert(r, yamlFormat.key(fields[i]), reflect.ValueOf(values[key]), target.FieldByIndex(fields[i].Index))
		case known.MatchString(key):
			others = append(others, key)
		case r.admitUnknown():
			r.Warnf("", "%s: unknown key is ignored%s", lineOf(text, key), yamlFormat.suggest(key, fields))
		}
	}
	return others
}
