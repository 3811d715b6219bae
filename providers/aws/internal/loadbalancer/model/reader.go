package model

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// reader reads a Service's annotations for one kind, and gathers every fault.
type reader struct {
	kind   Kind
	values map[key]string
	faults []error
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
			r.faultf("annotation %s%s: only a %s load balancer takes it, and this is a %s one", Prefix, a.key, a.only, kind)
		}
	}
	return r
}

func (r *reader) faultf(format string, args ...any) {
	fault := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(r.faults, func(known error) bool { return known.Error() == fault.Error() }) {
		r.faults = append(r.faults, fault)
	}
}

// refuse records that an annotation has none of the values that the table allows.
func (r *reader) refuse(k key) {
	table := annotations()
	row := table[slices.IndexFunc(table, func(a annotation) bool { return a.key == k })]
	got := "is not set"
	if value, set := r.values[k]; set {
		got = fmt.Sprintf("is %.100q", value)
	}
	r.faultf("annotation %s%s %s: want %s", Prefix, k, got, strings.ReplaceAll(row.values, "`", ""))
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
		r.refuse(k)
	}
	return value
}

// number refuses an empty value.
func (r *reader) number(k key, least, most, fallback int32) int32 {
	if !r.has(k) {
		return fallback
	}
	value, err := strconv.ParseInt(r.values[k], 10, 32)
	if err != nil || int32(value) < least || int32(value) > most {
		r.refuse(k)
		return fallback
	}
	return int32(value)
}

// optionalNumber is nil for an empty value.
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

// pairs drops what follows a second "=", or adoption would change tags and targets.
func (r *reader) pairs(k key) map[string]string {
	pairs := map[string]string{}
	for _, item := range r.list(k) {
		if name, rest, _ := strings.Cut(item, "="); name != "" {
			pairs[name], _, _ = strings.Cut(rest, "=")
		}
	}
	return pairs
}
