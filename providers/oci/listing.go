package oci

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oracle/oci-go-sdk/v65/core"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/providers"
)

// listingTTL is how long one listing of the compartment serves a burst of new Nodes.
// A machine takes longer than that from its launch to its kubelet's start.
const listingTTL = 10 * time.Second

// instanceList is the instances of the compartment.
type instanceList struct {
	byID map[string]*core.Instance
	// byName has the IDs for each display name, in lower case.
	byName map[string][]string
}

func (s *session) readInstances(ctx context.Context) (instanceList, error) {
	all, err := s.listInstances(ctx)
	list := instanceList{byID: map[string]*core.Instance{}, byName: map[string][]string{}}
	for i := range all {
		id, name := ptr.Deref(all[i].Id, ""), strings.ToLower(ptr.Deref(all[i].DisplayName, ""))
		list.byID[id] = &all[i]
		list.byName[name] = append(list.byName[name], id)
	}
	return list, err
}

// listing is what one lookup has read of the whole compartment. It never changes.
type listing struct {
	instances   instanceList
	attachments map[string][]core.VnicAttachment
}

// keep lets later lookups use a listing, until listingTTL after it began.
func (s *session) keep(l *listing, began time.Time) {
	s.recent.Store(l)
	time.AfterFunc(listingTTL-time.Since(began), func() { s.recent.CompareAndSwap(l, nil) })
}

// serves reports whether all queries are for new Nodes whose instances it shows running.
// Anything else, and so every answer that can lead to a deletion, needs a fresh read.
func (l *listing) serves(queries []providers.Query) bool {
	return l != nil && !slices.ContainsFunc(queries, func(query providers.Query) bool {
		ids := []string{query.ID}
		if query.ID == "" {
			ids = l.instances.byName[strings.ToLower(query.Node.Name)]
		}
		return !query.Initialize || len(ids) != 1 || !l.showsRunning(ids[0])
	})
}

func (l *listing) showsRunning(id string) bool {
	instance := l.instances.byID[id]
	return instance != nil && instance.LifecycleState == core.InstanceLifecycleStateRunning && len(l.attachments[id]) > 0
}
