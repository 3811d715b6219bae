package configfile

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/gcfg.v1/types"

	"github.com/multiccm/multiccm/internal/inputs"
)

// format is what differs between INI and YAML once the library has done its part.
type format struct {
	// tag is the struct tag that holds a field's key.
	tag string
	// rawValue is the type that the library decodes every value into.
	rawValue reflect.Type
	// set converts a rawValue. Its results are messages for the user.
	set func(raw, target reflect.Value) (warning string, err error)
	// entryKey names an entry of a map in messages.
	entryKey func(key, name string) string
}

// isSection reports whether a type holds keys, and not one value.
func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Map || t.Kind() == reflect.Struct && t != reflect.TypeFor[Ignored]()
}

// rawType returns a type with the sections and keys of t, and a rawValue for each value.
func (f format) rawType(t reflect.Type) reflect.Type {
	t = pointeeType(t)
	if !isSection(t) {
		return f.rawValue
	}
	if t.Kind() == reflect.Map {
		entry := f.rawType(t.Elem())
		if entry != f.rawValue {
			entry = reflect.PointerTo(entry) // gcfg panics on a map of structs.
		}
		return reflect.MapOf(t.Key(), entry)
	}
	var fields []reflect.StructField
	for _, field := range f.fields(t) {
		fields = append(fields, reflect.StructField{Name: field.Name, Tag: field.Tag, Type: f.rawType(field.Type)})
	}
	return reflect.StructOf(fields)
}

// convert stores raw, which is of target's rawType, in target.
func (f format) convert(r *Report, key string, raw, target reflect.Value) {
	if !raw.IsValid() || raw.IsZero() {
		return // The file leaves it out.
	}
	switch {
	case raw.Type() == f.rawValue:
		if warning, err := f.set(raw, target); err != nil {
			r.Faultf(key, "%w", err)
		} else if warning != "" {
			r.Warnf(key, "%s", warning)
		}
	case raw.Kind() == reflect.Map:
		f.convertMap(r, key, raw, pointee(target))
	default:
		target = pointee(target)
		for i, field := range f.fields(target.Type()) {
			f.convert(r, joinKey(key, f.key(field)), raw.Field(i), target.FieldByIndex(field.Index))
		}
	}
}

func (f format) convertMap(r *Report, key string, raw, target reflect.Value) {
	if raw.Len() == 0 {
		return
	}
	if raw.Len() > MaxNamed {
		r.Faultf(key, "%w", inputs.LimitError(MaxNamed, "entries"))
		return
	}
	entries := map[string]reflect.Value{}
	for name, entry := range raw.Seq2() {
		entries[name.String()] = reflect.Indirect(entry)
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entry := reflect.New(target.Type().Elem()).Elem()
		at := key
		if isSection(pointee(entry).Type()) {
			at = f.entryKey(key, name) // Only a name with keys under it is surely not part of a password.
		}
		f.convert(r, at, entries[name], entry)
		target.SetMapIndex(reflect.ValueOf(name), entry)
	}
}

// setText parses text into target. A List gains the items, and any other target
// is replaced. Empty text is the zero value.
func setText(target reflect.Value, text string) error {
	target = pointee(target)
	switch value := target.Addr().Interface().(type) {
	case *string:
		*value = text
		return nil
	case *Words:
		*value = append(*value, text)
		return nil
	case *List:
		*value = append(*value, SplitList(text)...)
		if len(*value) > maxListItems {
			*value = nil
			return inputs.LimitError(maxListItems, "items")
		}
		return nil
	case *UnsplitList:
		if len(SplitList(text)) > 0 {
			*value = append(*value, text)
		}
		if len(SplitList(strings.Join(*value, ","))) > maxListItems {
			*value = nil
			return inputs.LimitError(maxListItems, "items")
		}
		return nil
	}
	text = strings.TrimSpace(text)
	if text == "" {
		target.SetZero()
	} else if !parseInto(target, text) {
		return mustBe(target.Type())
	}
	return nil
}

// parseInto drops the parsers' errors, because they quote the text.
func parseInto(target reflect.Value, text string) bool {
	switch {
	case target.Kind() == reflect.Bool:
		value, err := types.ParseBool(text)
		target.SetBool(value || strings.EqualFold(text, "y"))
		return err == nil || strings.EqualFold(text, "y") || strings.EqualFold(text, "n")
	case target.CanFloat():
		value, err := strconv.ParseFloat(text, 64)
		target.SetFloat(value)
		return err == nil
	}
	return types.ParseInt(target.Addr().Interface(), text, types.Dec|types.Hex) == nil
}

// mustBe returns an error that says what a value of a type looks like.
func mustBe(t reflect.Type) error {
	zero := reflect.Zero(pointeeType(t))
	form := "text; put it in quotes if it starts with a bracket or holds a colon"
	switch {
	case zero.Kind() == reflect.Bool:
		form = "true or false"
	case zero.Kind() == reflect.Slice:
		form = "a list"
	case zero.CanFloat():
		form = "a number, with a point for any fraction"
	case zero.CanUint():
		form = fmt.Sprintf("a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-zero.Type().Bits()))
	case zero.CanInt():
		form = fmt.Sprintf("a whole number of at most %d", int64(math.MaxInt64)>>(64-zero.Type().Bits()))
	}
	return fmt.Errorf("must be %s", form)
}

// pointee returns v, or what it points to. It allocates if v is a nil pointer.
func pointee(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

func pointeeType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
