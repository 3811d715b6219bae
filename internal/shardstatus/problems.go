package shardstatus

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// A Lease is written every few seconds, so only so much of a Problem goes there.
const (
	publishedObjects = 5
	publishedRunes   = 400
)

// Most reasons of a Problem are those of Warning Events. These are read by
// the commands, or need no urgent action.
const (
	// ReasonWaiting is a wait that is still normal, as for a new load balancer.
	ReasonWaiting = "Waiting"
	// ReasonUnprovenOrphan is a cloud object that nothing needs, and that may be another cluster's.
	ReasonUnprovenOrphan = "UnprovenOrphan"
	// ReasonNodeUpdateFailed is a write to a Node that the API server refuses.
	ReasonNodeUpdateFailed = "NodeUpdateFailed"
	// ReasonWatchFailing is a watch that the API server keeps refusing or dropping.
	ReasonWatchFailing = "WatchFailing"
	// ReasonNotListed is a Node of a Static shard that has left the shard's file.
	ReasonNotListed = "MachineNotListed"
	// ReasonCacheBehind is a controller that waits for its cache to catch up.
	ReasonCacheBehind = "CacheBehind"
)

// Problem is all objects with which one controller has one kind of trouble.
type Problem struct {
	Controller Controller `json:"controller"`
	Reason     string     `json:"reason"`
	Count      int        `json:"count"`

	// Objects are the few that have had it for longest.
	Objects []ProblemObject `json:"objects"`
}

// ProblemObject is one object that has a Problem.
type ProblemObject struct {
	// Name is such as "node/a", "service/shop/web" or "routes".
	Name    string    `json:"name"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// Problems collects the current problems of one shard's controllers. A controller
// has at most one with each object. The zero value is ready to use.
type Problems struct {
	mu      sync.Mutex
	current map[problemKey]problemEntry
}

type problemKey struct {
	controller Controller
	object     string
}

type problemEntry struct {
	reason string
	object ProblemObject
}

// Set records a problem. It reports whether the problem is new, or has a new reason.
func (p *Problems) Set(controller Controller, object, reason, message string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		p.current = map[problemKey]problemEntry{}
	}
	key := problemKey{controller, object}
	previous := p.current[key]
	if runes := []rune(message); len(runes) > publishedRunes {
		message = string(runes[:publishedRunes]) + "..."
	}
	since := cmp.Or(previous.object.Since, time.Now().UTC().Truncate(time.Second))
	p.current[key] = problemEntry{reason: reason, object: ProblemObject{Name: object, Message: message, Since: since}}
	return previous.reason != reason
}

// Has reports whether the controller has a problem with an object.
func (p *Problems) Has(controller Controller, object string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, has := p.current[problemKey{controller, object}]
	return has
}

// Clear forgets the controller's problem with an object.
func (p *Problems) Clear(controller Controller, object string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.current, problemKey{controller, object})
}

// Reset forgets every problem.
func (p *Problems) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.current)
}

// List returns the problems in order of controller and reason.
func (p *Problems) List() []Problem {
	type kind struct {
		controller Controller
		reason     string
	}
	byKind := map[kind][]ProblemObject{}
	p.mu.Lock()
	for key, entry := range p.current {
		k := kind{key.controller, entry.reason}
		byKind[k] = append(byKind[k], entry.object)
	}
	p.mu.Unlock()

	var problems []Problem
	inOrder := func(a, b kind) int {
		return cmp.Or(cmp.Compare(a.controller, b.controller), cmp.Compare(a.reason, b.reason))
	}
	for _, k := range slices.SortedFunc(maps.Keys(byKind), inOrder) {
		objects := byKind[k]
		slices.SortFunc(objects, func(a, b ProblemObject) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Name, b.Name)) })
		problems = append(problems, Problem{
			Controller: k.controller,
			Reason:     k.reason,
			Count:      len(objects),
			Objects:    objects[:min(len(objects), publishedObjects)],
		})
	}
	return problems
}
