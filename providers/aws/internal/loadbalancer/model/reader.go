package model

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// reader reads a Service's annotations for one kind, and collects every error.
type reader struct {
	kind Kind
	// written has the values as the Service has them, and values has them tidied.
	written, values map[key]string

	// errs make the Service invalid. warnings name what is left without effect.
	errs, warnings []error
}

// newReader keeps only the annotations that the kind reads.
func newReader(kind Kind, all map[string]string) *reader {
	r := &reader{kind: kind, written: map[key]string{}, values: map[key]string{}}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		suffix, ours := strings.CutPrefix(name, Prefix)
		if !ours {
			continue
		}
		k := key(suffix)
		r.written[k] = all[name]
		row, known := rowOf(k)
		value := strings.TrimSpace(all[name])
		if row.anyCase {
			value = strings.ToLower(value)
		}
		switch {
		case known && (row.only == "" || row.only == kind):
			r.values[k] = value
		case value == "" || k == keyPrefixLists:
		case known:
			r.ignored(k, fmt.Sprintf("only a %s load balancer takes it, and this is a %s one", row.only, kind))
		default:
			r.ignored(k, "it is misspelt, or meant for the AWS Load Balancer Controller")
		}
	}
	return r
}

func rowOf(k key) (annotation, bool) {
	for _, row := range annotations() {
		if row.key == k {
			return row, true
		}
	}
	return annotation{}, false
}

func (r *reader) errorf(format string, args ...any) {
	r.errs = appendNew(r.errs, fmt.Errorf(format, args...))
}

func appendNew(errs []error, err error) []error {
	if slices.ContainsFunc(errs, func(known error) bool { return known.Error() == err.Error() }) {
		return errs
	}
	return append(errs, err)
}

// ignored records that an annotation, or a part of it, has no effect.
func (r *reader) ignored(k key, reason string) {
	r.warnings = appendNew(r.warnings, fmt.Errorf("annotation %s%s has no effect: %s", Prefix, k, reason))
}

// invalid records that an annotation has none of the values that the table allows.
func (r *reader) invalid(k key) { r.errs = appendNew(r.errs, r.badValue(k)) }

// doubtful is invalid for a value with which the stock CCM serves the Service all the same.
func (r *reader) doubtful(k key) { r.warnings = appendNew(r.warnings, r.badValue(k)) }

func (r *reader) badValue(k key) error {
	row, _ := rowOf(k)
	got := "is not set"
	if r.has(k) {
		got = fmt.Sprintf("is %.100q", r.written[k])
	}
	return fmt.Errorf("annotation %s%s %s: want %s", Prefix, k, got, strings.ReplaceAll(row.values, "`", ""))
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

// optionalNumber is number for an annotation that may be empty.
func (r *reader) optionalNumber(k key, least, most, fallback int32) int32 {
	if r.values[k] == "" {
		return fallback
	}
	return r.number(k, least, most, fallback)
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

// trimmedPairs is pairs without the spaces round each equals sign.
func (r *reader) trimmedPairs(k key) map[string]string {
	pairs := map[string]string{}
	for name, value := range r.pairs(k) {
		pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return pairs
}
