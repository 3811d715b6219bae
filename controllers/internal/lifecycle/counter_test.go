package lifecycle

import (
	"testing"
	"time"
)

func TestACountIsReusedForLongerInALargerCluster(t *testing.T) {
	countedAt := time.Unix(1000, 0)
	before := countedAt.Add(-time.Millisecond)
	for name, tc := range map[string]struct {
		nodes    int
		answered time.Time
		age      time.Duration
		want     bool
	}{
		"a small cluster's, at once":            {nodes: 10, answered: before, age: 50 * time.Millisecond, want: true},
		"a small cluster's, a moment later":     {nodes: 10, answered: before, age: 200 * time.Millisecond},
		"a large cluster's, a moment later":     {nodes: 10000, answered: before, age: 200 * time.Millisecond, want: true},
		"a large cluster's, two seconds later":  {nodes: 10000, answered: before, age: 2 * time.Second},
		"one that began with the answer":        {nodes: 10000, answered: countedAt},
		"one that began before the answer came": {nodes: 10000, answered: countedAt.Add(time.Millisecond), age: time.Millisecond},
	} {
		if got := reusable(countedAt, tc.nodes, tc.answered, countedAt.Add(tc.age)); got != tc.want {
			t.Errorf("%s: reusable is %t, want %t", name, got, tc.want)
		}
	}
}
