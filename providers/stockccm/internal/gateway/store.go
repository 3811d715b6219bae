package gateway

import (
	"container/list"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/multiccm/multiccm/internal/notify"
)

// mostDeletions is how many deleted objects a Store remembers for watches that lag.
const mostDeletions = 4096

// Object is a Node or a Service.
type Object interface {
	metav1.Object
	runtime.Object
}

// Store holds the objects of one kind that a child sees. It is safe for concurrent use.
//
// It keeps no history, only the last version of each object, in the order of their changes.
// So its size does not depend on how many changes there were, or on how slowly a child reads.
type Store[T Object] struct {
	kind    schema.GroupVersionKind
	changed notify.Broadcaster

	mu      sync.Mutex
	version int64
	changes list.List // of change[T]
	byName  map[types.NamespacedName]*list.Element

	// deletions has the deleted objects among changes, oldest first. forgotten is the version of the last one dropped.
	deletions []*list.Element
	forgotten int64
}

type change[T Object] struct {
	object  T
	version int64
	deleted bool

	// created is the version from which the object has existed without a break.
	created int64
}

// NewStore returns an empty Store for a kind of the core API group.
func NewStore[T Object](kind string) *Store[T] {
	return &Store[T]{kind: schema.GroupVersionKind{Version: "v1", Kind: kind}, version: 1, byName: map[types.NamespacedName]*list.Element{}}
}

// NameOf returns the key of an object in a Store.
func NameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Get returns an object, which must not be changed.
func (s *Store[T]) Get(name types.NamespacedName) (object T, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	element, found := s.byName[name]
	if found {
		object = element.Value.(change[T]).object
	}
	return object, found
}

// Put adds or replaces an object. The Store keeps it, and sets its resourceVersion.
func (s *Store[T]) Put(object T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.stamp(object)
	if old, found := s.byName[NameOf(object)]; found {
		c.created = s.changes.Remove(old).(change[T]).created
	}
	s.byName[NameOf(object)] = s.changes.PushBack(c)
}

// Delete removes an object, if it is there.
func (s *Store[T]) Delete(name types.NamespacedName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, found := s.byName[name]
	if !found {
		return
	}
	delete(s.byName, name)
	last := s.changes.Remove(old).(change[T])
	c := s.stamp(last.object.DeepCopyObject().(T))
	c.deleted = true
	c.created = last.created
	s.deletions = append(s.deletions, s.changes.PushBack(c))
	if len(s.deletions) > mostDeletions {
		s.forgotten = s.changes.Remove(s.deletions[0]).(change[T]).version
		s.deletions = s.deletions[1:]
	}
}

func (s *Store[T]) stamp(object T) change[T] {
	s.version++
	object.SetResourceVersion(strconv.FormatInt(s.version, 10))
	object.GetObjectKind().SetGroupVersionKind(s.kind)
	s.changed.Notify()
	return change[T]{object: object, version: s.version, created: s.version}
}

// List returns the objects, which must not be changed, and the version that they are of.
func (s *Store[T]) List() (objects []T, version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for element := s.changes.Front(); element != nil; element = element.Next() {
		if c := element.Value.(change[T]); !c.deleted {
			objects = append(objects, c.object)
		}
	}
	return objects, s.version
}

// watchEvent is one line of a watch.
type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

// since returns the events that bring a watch from a version to the present one. It
// returns false if deletions have been forgotten since, so that the watch must begin anew.
func (s *Store[T]) since(version int64) (events []watchEvent, now int64, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for element := s.changes.Back(); element != nil && element.Value.(change[T]).version > version; element = element.Prev() {
		c := element.Value.(change[T])
		switch seen := c.created <= version; {
		case c.deleted && seen:
			events = append(events, watchEvent{watch.Deleted, c.object})
		case c.deleted:
		case seen:
			events = append(events, watchEvent{watch.Modified, c.object})
		default:
			events = append(events, watchEvent{watch.Added, c.object})
		}
	}
	slices.Reverse(events)
	return events, s.version, s.forgotten <= version && version <= s.version
}
