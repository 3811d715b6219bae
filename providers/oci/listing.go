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

const (
	// listingTTL is how long one listing of the compartment serves a burst of new Nodes.
	// A machine takes longer than that from its launch to its kubelet's start.
	listingTTL = 10 * time.Second

	// maxListingWait is how long a lookup waits for another's listing, before it makes its own.
	maxListingWait = 3 * time.Second
)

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

// shareListing lets a lookup of new Nodes use a recent listing, or else leaves its own for
// the next ones. The batches of a burst overlap, so it waits for a listing that is under way.
//
// Any other lookup, and so every answer that can lead to a deletion, reads afresh.
func (l *lookup) shareListing(ctx context.Context, queries []providers.Query) {
	if slices.ContainsFunc(queries, func(query providers.Query) bool { return !query.Initialize }) {
		return
	}
	unlock := l.listingLock.Lock(ctx)
	defer unlock()
	if recent := l.recent.Load(); recent != nil && recent.showsAllRunning(queries) {
		l.useListing = true
		l.instances = func() (instanceList, error) { return recent.instances, nil }
		l.attachments = func() (map[string][]core.VnicAttachment, error) { return recent.attachments, nil }
		return
	}
	if !l.useListing {
		return
	}
	// An error is left for the queries, which get the same results from these two functions.
	began := time.Now()
	instances, err := l.instances()
	if err != nil {
		return
	}
	attachments, err := l.attachments()
	if err != nil {
		return
	}
	own := &listing{instances, attachments}
	l.recent.Store(own)
	time.AfterFunc(listingTTL-time.Since(began), func() { l.recent.CompareAndSwap(own, nil) })
}

// showsAllRunning reports whether each query has exactly one instance, which is running.
func (l *listing) showsAllRunning(queries []providers.Query) bool {
	return !slices.ContainsFunc(queries, func(query providers.Query) bool {
		ids := []string{query.ID}
		if query.ID == "" {
			ids = l.instances.byName[strings.ToLower(query.Node.Name)]
		}
		return len(ids) != 1 || !l.showsRunning(ids[0])
	})
}

func (l *listing) showsRunning(id string) bool {
	instance := l.instances.byID[id]
	return instance != nil && instance.LifecycleState == core.InstanceLifecycleStateRunning && len(l.attachments[id]) > 0
}
