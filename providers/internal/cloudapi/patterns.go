package cloudapi

import (
	"regexp"
	"sync"
)

// LazyRegexp compiles a pattern on first use. One with a long repetition or a Unicode
// class takes much memory, which a process that does not run its backend should not pay.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
