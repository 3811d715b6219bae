package configfile

import (
	"errors"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/multiccm/multiccm/internal/inputs"
	"github.com/multiccm/multiccm/internal/panics"
)

var (
	yamlLimits = inputs.YAMLLimits{Entries: 10000, Size: 2 * inputs.MiB}

	yamlFormat = format{tag: yamlTag, rawValue: reflect.TypeFor[yamlValue](), set: setYAML, entryKey: yamlEntryKey}
)

// DecodeYAML reads the result of Text into a struct with yaml tags. As in the
// stock CCMs, keys are case-sensitive, the later of two equal keys counts, and
// only the first document is read. Messages spell keys as vcenter.name.port.
func DecodeYAML[T any](r *Report, text string, into *T) {
	document := []byte(text)
	err := yamlLimits.Check(document)
	if err == nil {
		err = unmarshalYAML(document, &struct{}{})
	}
	if err != nil {
		reportYAML(r, "", err, text)
		return
	}

	target := reflect.ValueOf(into).Elem()
	warnOfYAML(r, text, target.Type())
	if r.unknown > maxUnknown {
		return
	}

	// The library's errors name no key, so each section gets a call of its own.
	rawFile := yamlFormat.rawType(target.Type())
	for i, field := range yamlFormat.fields(target.Type()) {
		raw := reflect.New(reflect.StructOf([]reflect.StructField{rawFile.Field(i)}))
		key := yamlFormat.key(field)
		if err := unmarshalYAML(document, raw.Interface()); err != nil {
			reportYAML(r, key, err, text)
		}
		yamlFormat.convert(r, key, raw.Elem().Field(0), target.FieldByIndex(field.Index))
	}
}

func unmarshalYAML(document []byte, into any) error {
	return panics.Recover(func() error { return yaml.Unmarshal(document, into) })
}

// yamlEntryKey keeps a name to one line, and to the length of a host name.
func yamlEntryKey(key, name string) string {
	quoted := strconv.Quote(name[:min(len(name), 253)])
	return joinKey(key, quoted[1:len(quoted)-1])
}

// yamlValue takes a value of any shape. The zero value is null.
type yamlValue struct {
	// resolved is what YAML makes of the value, such as a number. text and items
	// are a scalar and a list of scalars as they are written.
	resolved         any
	text             string
	items            []string
	isScalar, isList bool
}

func (v *yamlValue) UnmarshalYAML(unmarshal func(any) error) error {
	*v = yamlValue{}
	err := unmarshal(&v.text)
	if _, wrongType := errors.AsType[*yaml.TypeError](err); err != nil && !wrongType {
		return err // It does not fit its tag, as in "!!int abc".
	}
	v.isScalar = err == nil
	v.isList = unmarshal(&v.items) == nil
	_ = unmarshal(&v.resolved) // Only a collection can fail, and it is not null then.
	return nil
}

// UnmarshalText is what the library calls for "null" and "~" in quotes.
func (v *yamlValue) UnmarshalText(text []byte) error {
	*v = yamlValue{resolved: string(text), text: string(text), isScalar: true}
	return nil
}

func setYAML(raw, target reflect.Value) (warning string, err error) {
	value := raw.Interface().(yamlValue)
	_, isString := value.resolved.(string)
	target = pointee(target)
	switch {
	case target.Type() == reflect.TypeFor[Ignored]():
		return "", nil
	case value.isList && target.Kind() == reflect.Slice:
		return "", setText(target, strings.Join(value.items, ","))
	case !value.isScalar:
		return "", mustBe(target.Type())
	case !isString && unmarshalYAML([]byte(value.text), target.Addr().Interface()) == nil:
		return "", nil // The library knows YAML's own spellings, such as 1_000 and 0443.
	}
	return "", setText(target, value.text)
}
