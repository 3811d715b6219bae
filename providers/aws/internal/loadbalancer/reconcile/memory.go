package reconcile

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Memory holds what a shard has learned and could not read again, or only at a cost.
// The stock IAM policy, for one, cannot read the tags of load balancers and target
// groups. The zero value is ready, and safe for concurrent use.
type Memory struct {
	tagsDenied atomic.Bool
	// classicAnswered and networkAnswered are set once each API has answered.
	classicAnswered, networkAnswered atomic.Bool

	mu    sync.Mutex
	notes map[string]Notes
}

// Notes are what is remembered of one load balancer.
type Notes struct {
	// Owned is true once it is known not to be another cluster's.
	Owned bool
	// Tags are those last written to it.
	Tags map[string]string
	// TargetGroups has the ARNs of groups that it has lost or is about to lose.
	TargetGroups sets.Set[string]
	// SecurityGroups are those that a Classic one had when its deletion began.
	SecurityGroups []string
}

// Notes returns what is remembered of a load balancer. It must not be changed.
func (m *Memory) Notes(name string) Notes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[name]
}

// Note lets edit change what is remembered of a load balancer.
func (m *Memory) Note(name string, edit func(*Notes)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.notes == nil {
		m.notes = map[string]Notes{}
	}
	old := m.notes[name]
	notes := Notes{Owned: old.Owned, Tags: maps.Clone(old.Tags), TargetGroups: old.TargetGroups.Clone(), SecurityGroups: slices.Clone(old.SecurityGroups)}
	edit(&notes)
	m.notes[name] = notes
}

// Forget drops what is known of a load balancer that is gone.
func (m *Memory) Forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notes, name)
}

// AskForTagsAgain forgets that reading tags was denied, as the policy may have changed.
func (m *Memory) AskForTagsAgain() { m.tagsDenied.Store(false) }
