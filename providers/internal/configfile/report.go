package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/internal/inputs"
)

// maxFindings keeps a file that is no configuration at all from flooding the log.
const maxFindings = 100

// Report collects what is wrong with one file. It is not safe for concurrent use.
type Report struct {
	path             string
	faults, warnings findings
	parts            map[string]*Report // by section, in lower case
	lines            map[string]int     // by key; only DecodeStrictYAML knows them
	unknown          int                // counts unknown keys and sections
}

// NewReport returns an empty report whose messages name the file at path.
func NewReport(path string) *Report {
	return &Report{path: path, parts: map[string]*Report{}, lines: map[string]int{}}
}

// Part returns a report that takes the faults of the given top-level sections
// from now on, so that they need not make the whole file unusable.
func (r *Report) Part(sections ...string) *Report {
	part := NewReport(r.path)
	part.lines = r.lines
	for _, section := range sections {
		r.parts[strings.ToLower(section)] = part
	}
	return part
}

// Faultf records something that makes the file unusable. The key is empty for a
// fault of the whole file. The format may use %w, and must not quote a secret.
func (r *Report) Faultf(key, format string, args ...any) {
	section := key[:strings.IndexAny(key+".", ". ")]
	cmp.Or(r.parts[strings.ToLower(section)], r).faults.add(r.locate(key, fmt.Errorf(format, args...)))
}

// Warnf records a doubt that does not make the file unusable.
func (r *Report) Warnf(key, format string, args ...any) {
	r.warnings.add(r.locate(key, fmt.Errorf(format, args...)))
}

// admitUnknown counts an unknown key or section. Beyond the limit, it records a
// fault and returns false.
func (r *Report) admitUnknown() bool {
	r.unknown++
	if r.unknown == maxUnknown+1 {
		r.Faultf("", "%w", inputs.LimitError(maxUnknown, "unknown keys and sections"))
	}
	return r.unknown <= maxUnknown
}

// Err returns the faults, one to a line, or nil if there are none.
func (r *Report) Err() error {
	return errors.Join(r.list(r.faults, "faults")...)
}

// Warnings returns the warnings in the order in which they were recorded.
func (r *Report) Warnings() []string {
	var messages []string
	for _, warning := range r.list(r.warnings, "warnings") {
		messages = append(messages, warning.Error())
	}
	return messages
}

// Where returns a key as messages give it: with its line, or else that of the
// nearest key above it, if the decoder has recorded one.
func (r *Report) Where(key string) string {
	for above := key; above != ""; above = above[:max(0, strings.LastIndexAny(above, ".["))] {
		if line := r.lines[above]; line > 0 {
			return fmt.Sprintf("%s (line %d)", key, line)
		}
	}
	return key
}

func (r *Report) locate(key string, err error) error {
	for _, prefix := range []string{r.Where(key), r.path} {
		if prefix != "" {
			err = fmt.Errorf("%s: %w", prefix, err)
		}
	}
	return err
}

func (r *Report) list(f findings, noun string) []error {
	if f.dropped == 0 {
		return f.kept
	}
	return append(slices.Clone(f.kept), r.locate("", fmt.Errorf("and %d more %s", f.dropped, noun)))
}

type findings struct {
	kept    []error
	dropped int
}

func (f *findings) add(err error) {
	switch {
	case len(f.kept) == maxFindings:
		f.dropped++
	case !slices.ContainsFunc(f.kept, func(known error) bool { return known.Error() == err.Error() }):
		f.kept = append(f.kept, err)
	}
}
