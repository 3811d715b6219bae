package tagging

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"
)

// EC2's limits on the tags of one instance.
const (
	maxTags        = 50
	maxKeyLength   = 128
	maxValueLength = 256
	reservedPrefix = "aws:"
)

// Flags are those of the stock CCM's tagging controller.
type Flags struct {
	tags           map[string]string
	resources      []string
	rate           float64
	burst, workers int
	batching       bool
}

// NewFlags returns the defaults.
func NewFlags() *Flags { return &Flags{workers: 1, batching: true} }

// AddTo registers the flags.
func (f *Flags) AddTo(fs *pflag.FlagSet) {
	fs.StringToStringVar(&f.tags, "tags", f.tags,
		"The `KEY=VALUE,...` tags that the controller \"tagging\" puts on each Node's instance.")
	fs.StringArrayVar(&f.resources, "resources", f.resources,
		"What the controller \"tagging\" tags. The only `KIND` is instance.")
	fs.Float64Var(&f.rate, "tagging-controller-rate-limit", f.rate,
		"The most tagging calls a second, for each shard. There is no limit while this or the burst is 0.")
	fs.IntVar(&f.burst, "tagging-controller-burst-limit", f.burst,
		"How many tagging calls may go ahead of the rate limit.")
	fs.IntVar(&f.workers, "tagging-controller-concurrent-node-syncs", f.workers,
		"How many tagging calls a shard makes at a time.")
	fs.BoolVar(&f.batching, "tagging-controller-enable-batching", f.batching,
		fmt.Sprintf("Tag up to %d instances in one call.", batchSize))
}

// Check validates the flags for tagging, and returns every error.
func (f *Flags) Check() error {
	var errs []error
	require := func(holds bool, format string, args ...any) {
		if !holds {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	require(len(f.tags) > 0, "tagging needs --tags=KEY=VALUE,...")
	require(len(f.tags) <= maxTags, "--tags has %d tags, and an instance takes at most %d", len(f.tags), maxTags)
	for _, key := range slices.Sorted(maps.Keys(f.tags)) {
		require(key != "" && utf8.RuneCountInString(key) <= maxKeyLength, "--tags: key %q must have 1 to %d characters", key, maxKeyLength)
		require(!strings.HasPrefix(key, reservedPrefix), "--tags: key %q begins with %q, which AWS reserves", key, reservedPrefix)
		require(utf8.RuneCountInString(f.tags[key]) <= maxValueLength, "--tags: the value of %q has more than %d characters", key, maxValueLength)
	}
	require(len(f.resources) > 0, "tagging needs --resources=instance")
	for _, resource := range f.resources {
		require(resource == "instance", "--resources: %q cannot be tagged; the only value is instance", resource)
	}
	require(f.rate >= 0, "--tagging-controller-rate-limit must not be negative")
	require(f.burst >= 0, "--tagging-controller-burst-limit must not be negative")
	require(f.workers > 0, "--tagging-controller-concurrent-node-syncs must be positive")
	return errors.Join(errs...)
}
