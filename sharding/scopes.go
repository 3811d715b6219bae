package sharding

import (
	"fmt"
	"maps"
	"slices"
)

// Scopes maps a shard's endpoints to what each was seen to reach.
type Scopes map[string]string

// List returns the distinct scopes, in order.
func (s Scopes) List() []string {
	return slices.Compact(slices.Sorted(maps.Values(s)))
}

// Contradicts reports whether endpoint is recorded with another scope.
func (s Scopes) Contradicts(endpoint, scope string) bool {
	recorded := s[endpoint]
	return recorded != "" && scope != "" && recorded != scope
}

// Extend returns the record for the configured endpoints. A recorded scope is
// never replaced, so an endpoint that is down or was swapped keeps it.
func (s Scopes) Extend(configured []string, seen Scopes) Scopes {
	extended := Scopes{}
	for _, endpoint := range configured {
		if scope := s[endpoint]; scope != "" {
			extended[endpoint] = scope
		} else if scope := seen[endpoint]; scope != "" {
			extended[endpoint] = scope
		}
	}
	return extended
}

// WrongScopeError refuses an endpoint that is not what its shard's Lease records.
type WrongScopeError struct {
	Shard                    Name
	Namespace                string
	Endpoint, Recorded, Seen string
}

func (e *WrongScopeError) Error() string {
	return fmt.Sprintf("endpoint %s reaches %s, but shard %s is recorded as %s: fix the credentials, use another shard name, "+
		"or re-scope the shard with: kubectl -n %s annotate lease %s %s-",
		e.Endpoint, e.Seen, e.Shard, e.Recorded, e.Namespace, e.Shard.Lease(), ScopesAnnotation)
}
