package sharding

import (
	"cmp"
	"maps"
	"slices"
)

// Scopes maps each of a shard's endpoints to the scope that it was seen to
// reach, such as an account and region, or a vCenter's instance UUID.
//
// They are recorded on the shard's Lease, so that credentials for the wrong
// account are refused before they make every machine look missing.
type Scopes map[string]string

// List returns the distinct scopes, sorted.
func (s Scopes) List() []string {
	return slices.Compact(slices.Sorted(maps.Values(s)))
}

// Contradicts reports whether endpoint is recorded with a different scope.
func (s Scopes) Contradicts(endpoint, scope string) bool {
	recorded := s[endpoint]
	return recorded != "" && scope != "" && recorded != scope
}

// Extend returns the scopes to record for the configured endpoints. One that is
// already recorded is kept, even if its endpoint is down or now reaches another.
func (s Scopes) Extend(configured []string, seen Scopes) Scopes {
	extended := Scopes{}
	for _, endpoint := range configured {
		if scope := cmp.Or(s[endpoint], seen[endpoint]); scope != "" {
			extended[endpoint] = scope
		}
	}
	return extended
}
