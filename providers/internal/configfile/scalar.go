package configfile

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"gopkg.in/gcfg.v1/types"
)

// pointee follows pointers from v, and allocates those that are nil.
func pointee(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	return v
}

// baseKind is the kind of v's pointee.
func baseKind(v reflect.Value) reflect.Kind {
	t := v.Type()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.Kind()
}

// setText stores one value. A slice gains it, and any other target is replaced.
func setText(at place, target reflect.Value, text string) {
	kind := baseKind(target)
	if kind != reflect.String && kind != reflect.Slice {
		if text = strings.TrimSpace(text); text == "" {
			target.SetZero()
			return
		}
	}
	target = pointee(target)
	switch {
	case target.Type() == reflect.TypeFor[List]():
		target.Set(reflect.AppendSlice(target, reflect.ValueOf(SplitList(text))))
	case kind == reflect.Slice:
		setText(at, appendItem(target), text)
	case kind == reflect.String:
		target.SetString(text)
	case !parseInto(target, text):
		at.fault(expectation(target))
	}
}

func appendItem(slice reflect.Value) reflect.Value {
	slice.Set(reflect.Append(slice, reflect.Zero(slice.Type().Elem())))
	return slice.Index(slice.Len() - 1)
}

// parseInto drops the parsers' errors, because they quote the text.
func parseInto(target reflect.Value, text string) bool {
	if target.Kind() == reflect.Bool {
		value, err := types.ParseBool(text)
		target.SetBool(value)
		return err == nil
	}
	if target.CanFloat() {
		value, err := strconv.ParseFloat(text, 64)
		target.SetFloat(value)
		return err == nil
	}
	isNumber := target.CanInt() || target.CanUint()
	return isNumber && types.ParseInt(target.Addr().Interface(), text, types.Dec|types.Hex) == nil
}

// expectation says what a value has to look like to fit the target.
func expectation(target reflect.Value) string {
	switch kind := target.Kind(); {
	case kind == reflect.Bool:
		return "must be true or false"
	case kind == reflect.String:
		return "must be text; put it in quotes if it starts with a bracket or holds a colon"
	case kind == reflect.Slice:
		return "must be a list"
	case kind == reflect.Struct || kind == reflect.Map:
		return `must be made of "key: value" lines`
	case target.CanFloat():
		return "must be a number, with a point for any fraction"
	case target.CanUint():
		return fmt.Sprintf("must be a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-target.Type().Bits()))
	case target.CanInt():
		return fmt.Sprintf("must be a whole number of at most %d", int64(math.MaxInt64)>>(64-target.Type().Bits()))
	}
	return "cannot be set from a file"
}

// editEntry lets edit change a map's entry, which cannot be changed in place. The
// entry exists afterwards, and is no nil pointer.
func editEntry(m reflect.Value, name string, edit func(entry reflect.Value)) {
	if m.IsNil() {
		m.Set(reflect.MakeMap(m.Type()))
	}
	key := reflect.ValueOf(name).Convert(m.Type().Key())
	entry := reflect.New(m.Type().Elem()).Elem()
	if old := m.MapIndex(key); old.IsValid() {
		entry.Set(old)
	}
	edit(pointee(entry))
	m.SetMapIndex(key, entry)
}
