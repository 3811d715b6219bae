package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// reader reads a Service's annotations for one kind, and collects every error.
type reader struct {
	kind   Kind
	values map[key]string
	errs   []error
}

// newReader keeps only the annotations that the kind reads.
func newReader(kind Kind, all map[string]string) *reader {
	r := &reader{kind: kind, values: map[key]string{}}
	for _, a := range annotations() {
		value, set := all[Prefix+string(a.key)]
		switch {
		case !set:
		case a.only == "" || a.only == kind:
			r.values[a.key] = value
		case a.exclusive:
			r.errorf("annotation %s%s: only a %s load balancer takes it, and this is a %s one", Prefix, a.key, a.only, kind)
		}
	}
	return r
}

func (r *reader) errorf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(r.errs, func(known error) bool { return known.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
}

// invalid records that an annotation has none of the values that the table allows.
func (r *reader) invalid(k key) {
	table := annotations()
	row := table[slices.IndexFunc(table, func(a annotation) bool { return a.key == k })]
	got := "is not set"
	if value, set := r.values[k]; set {
		got = fmt.Sprintf("is %.100q", value)
	}
	r.errorf("annotation %s%s %s: want %s", Prefix, k, got, strings.ReplaceAll(row.values, "`", ""))
}

func (r *reader) has(k key) bool {
	_, set := r.values[k]
	return set
}

func (r *reader) text(k key, fallback string) string {
	if r.has(k) {
		return r.values[k]
	}
	return fallback
}

func (r *reader) boolean(k key) bool {
	if r.values[k] == "" {
		return false
	}
	value, err := strconv.ParseBool(r.values[k])
	if err != nil {
		r.invalid(k)
	}
	return value
}

// number returns fallback if the annotation is not set. An empty value is an error.
func (r *reader) number(k key, least, most, fallback int32) int32 {
	if !r.has(k) {
		return fallback
	}
	value, err := strconv.ParseInt(r.values[k], 10, 32)
	if err != nil || int32(value) < least || int32(value) > most {
		r.invalid(k)
		return fallback
	}
	return int32(value)
}

// optionalNumber returns nil if the annotation is empty or not set.
func (r *reader) optionalNumber(k key, least, most int32) *int32 {
	if r.values[k] == "" {
		return nil
	}
	return new(r.number(k, least, most, least))
}

func (r *reader) list(k key) []string {
	var items []string
	for item := range strings.SplitSeq(r.values[k], ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// pairs parses key=value pairs. Like the stock CCM it drops what follows a second
// "=", so that existing tags and targets do not change.
func (r *reader) pairs(k key) map[string]string {
	pairs := map[string]string{}
	for _, item := range r.list(k) {
		name, rest, _ := strings.Cut(item, "=")
		if name != "" {
			pairs[name], _, _ = strings.Cut(rest, "=")
		}
	}
	return pairs
}
