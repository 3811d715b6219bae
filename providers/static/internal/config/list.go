package config

import (
	"cmp"
	"fmt"
	"path"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/smbios"
)

// List is a valid file. It does not change once it is loaded.
type List struct {
	// Entries are in the order of the file.
	Entries []*Entry

	// Schemes are those of the providerIDs that listed Nodes may keep.
	Schemes []string

	path     string
	byName   map[string]*Entry
	byUUID   map[smbios.UUID]*Entry
	patterns []*Entry
}

func newList(path string, schemes []string) *List {
	return &List{Schemes: schemes, path: path, byName: map[string]*Entry{}, byUUID: map[smbios.UUID]*Entry{}}
}

func (l *List) add(e *Entry) {
	e.index = len(l.Entries)
	l.Entries = append(l.Entries, e)
	switch {
	case e.IsPattern():
		l.patterns = append(l.patterns, e)
	case e.name != "":
		l.byName[e.name] = e
	case !e.UUID.IsZero():
		l.byUUID[e.UUID.Canonical()] = e
	}
}

// Find returns the first entry that matches the Node, or nil.
//
// If one entry has the Node's name and another its system UUID, they may be meant for two
// machines. The error then wraps providers.ErrAmbiguous, and the entry must not be used.
func (l *List) Find(node *v1.Node) (*Entry, error) {
	named := l.byName[node.Name]
	byUUID := l.byUUID[smbios.ParseUUID(node.Status.NodeInfo.SystemUUID).Canonical()]
	if named != nil && byUUID != nil {
		return named, fmt.Errorf("%w: %s: %s has the Node's name, and %s has its system UUID; each machine has one entry",
			providers.ErrAmbiguous, l.path, named.Place, byUUID.Place)
	}
	exact := cmp.Or(named, byUUID)
	for _, pattern := range l.patterns {
		if exact != nil && exact.index < pattern.index {
			break
		}
		if pattern.globMatches(node.Name) || pattern.selector != nil && pattern.selector.Matches(labels.Set(node.Labels)) {
			return pattern, nil
		}
	}
	return exact, nil
}

// globFor returns the first entry whose glob matches a name, or nil.
func (l *List) globFor(name string) *Entry {
	for _, pattern := range l.patterns {
		if pattern.globMatches(name) {
			return pattern
		}
	}
	return nil
}

func (e *Entry) globMatches(name string) bool {
	matches, _ := path.Match(e.glob, name) // The glob was checked when it was loaded.
	return matches && name != ""
}
