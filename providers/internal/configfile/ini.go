package configfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// LooksLikeINI tells INI from YAML by the first line that both would not skip.
func LooksLikeINI(raw []byte) bool {
	for line := range strings.Lines(plainText(raw)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		separator := strings.IndexAny(line, "=:#")
		return line[0] == '[' || line[0] == ';' || separator > 0 && line[separator] == '='
	}
	return false
}

// DecodeINI reads the gcfg dialect into a struct with gcfg tags. Each field of T
// is a section: a struct, or a map of structs by subsection name. Messages spell
// keys as Global.port and VirtualCenter "name".port.
func DecodeINI[T any](r *Report, raw []byte, into *T) {
	text, ok := readText(r, raw)
	if !ok {
		return
	}
	d := iniDecoder{report: r, root: reflect.ValueOf(into).Elem(), firstLines: map[string]int{}}
	for s := range statements(text) {
		switch at := (place{report: r, line: s.line}); {
		case s.header:
			d.enter(at, s)
		case d.store != nil:
			d.store(s)
		case s.fault != "":
			at.fault(s.fault)
		default:
			at.fault("a key must come after a [section] header")
		}
	}
}

type iniDecoder struct {
	report     *Report
	root       reflect.Value
	firstLines map[string]int

	// store takes the keys of the current section.
	store func(statement)
}

func (d *iniDecoder) enter(at place, header statement) {
	d.store = d.discard
	if header.fault != "" {
		at.fault(header.fault)
		return
	}
	section, name, found := findINI(at, d.root, "section", header.name)
	if !found {
		return
	}
	at.key = name
	switch kind := baseKind(section); {
	case kind == reflect.Map:
		at.key = fmt.Sprintf("%s %.253q", name, header.value)
		entries := pointee(section)
		editEntry(entries, header.value, func(reflect.Value) {})
		d.store = func(s statement) {
			editEntry(entries, header.value, func(entry reflect.Value) { d.set(at, entry, s) })
		}
	case header.hasValue:
		at.warn("section is ignored, because it takes no subsection name")
	default:
		keys := pointee(section)
		d.store = func(s statement) { d.set(at, keys, s) }
	}
}

// discard takes the keys of an ignored section, whose syntax still has to be right.
func (d *iniDecoder) discard(s statement) {
	if s.fault != "" {
		place{report: d.report, line: s.line}.fault(s.fault)
	}
}

func (d *iniDecoder) set(at place, section reflect.Value, s statement) {
	at = at.onLine(s.line)
	var target reflect.Value
	if s.name != "" {
		if value, name, found := findINI(at, section, "key", s.name); found {
			target, at = value, at.child(name)
		}
	}
	if s.fault != "" {
		at.fault(s.fault)
		return
	}
	if !target.IsValid() {
		return
	}
	if s.doubt != "" {
		at.warn(s.doubt)
	}
	if first, repeated := d.firstLines[at.key]; !repeated {
		d.firstLines[at.key] = s.line
	} else if baseKind(target) != reflect.Slice {
		at.warnRepeated(first)
	}
	assignINI(at, target, s)
}

// assignINI stores a value. A key without one empties a list or sets a flag.
func assignINI(at place, target reflect.Value, s statement) {
	switch kind := baseKind(target); {
	case s.hasValue:
		setText(at, target, s.value)
	case kind == reflect.Slice:
		target.SetZero()
	case kind == reflect.Bool:
		pointee(target).SetBool(true)
	default:
		at.fault(`needs "=" and a value`)
	}
}

// findINI returns the member of parent that name means, and its proper spelling.
// It warns if there is none.
func findINI(at place, parent reflect.Value, kind, name string) (reflect.Value, string, bool) {
	var fields []field
	if parent.Kind() == reflect.Struct {
		fields = fieldsOf(parent.Type())
	}
	i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.ini, name) })
	if i < 0 {
		at.warn(unknownName(kind, name, fields, iniKey))
		return reflect.Value{}, "", false
	}
	return parent.FieldByIndex(fields[i].index), fields[i].ini, true
}
