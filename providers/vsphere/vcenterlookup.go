package vsphere

import (
	"context"
	"slices"
	"sync"

	"github.com/multiccm/multiccm/internal/panics"
	"github.com/multiccm/multiccm/providers/vsphere/internal/config"
	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// vcenterLookup answers a batch of queries from one vCenter. It reports each
// exactly once, and as early as it can.
type vcenterLookup struct {
	client  *vcenter.Client
	nodes   config.Nodes
	pending []*vmQuery
	report  func([]vcenterResult)

	// zoneReads run beside the rest, so that a slow tag service delays only the
	// Nodes that need a zone.
	zoneReads sync.WaitGroup
}

// run is the body of a goroutine.
func (l *vcenterLookup) run(ctx context.Context) {
	defer l.zoneReads.Wait()
	err := panics.Recover(func() error {
		return l.client.Do(ctx, func(s *vcenter.Session) error { return l.findAll(ctx, s) })
	})
	if err == nil {
		return
	}
	failed := make([]vcenterResult, len(l.pending))
	for i, q := range l.pending {
		failed[i] = vcenterResult{query: q, err: l.client.WrapError(err)}
	}
	l.report(failed)
}

// findAll first reads the VMs that are known, and searches only for what is left.
func (l *vcenterLookup) findAll(ctx context.Context, s *vcenter.Session) error {
	index := l.client.Index
	for _, q := range l.pending {
		if !q.isClaim() {
			index.FollowUUID(q.key.UUID)
		}
	}
	current := index.Current()
	known := slices.DeleteFunc(slices.Clone(l.pending), func(q *vmQuery) bool {
		recorded := q.handleIn(s.Scope)
		if !current {
			return recorded == ""
		}
		return !index.Has(recorded) && len(index.Handles(q.key.UUID)) == 0
	})
	if len(known) > 0 {
		if err := l.readCandidates(ctx, s, known, vcenter.Found{}); err != nil {
			return err
		}
	}
	for len(l.pending) > 0 {
		found, err := s.Search(ctx, searchKeys(l.pending))
		if err != nil {
			return err
		}
		if err := l.readCandidates(ctx, s, l.pending, found); err != nil {
			return err
		}
	}
	return nil
}

// readCandidates reads the VMs that may match the queries, and reports the queries
// to which a search could add nothing. After a fresh search, that is all of them.
func (l *vcenterLookup) readCandidates(ctx context.Context, s *vcenter.Session, queries []*vmQuery, found vcenter.Found) error {
	current := l.client.Index.Current()
	candidates := make([][]string, len(queries))
	for i, q := range queries {
		candidates[i] = l.followCandidates(q, s.Scope, found)
	}
	handles := slices.Concat(candidates...)

	var zones *vcenter.ZoneReader
	if len(handles) > 0 && slices.ContainsFunc(queries, l.needsZone) {
		zones = s.NewZoneReader(ctx, l.nodes.Categories)
		l.zoneReads.Go(func() { _ = panics.Recover(zones.Prefetch) }) // Locate returns the error.
	}
	inventory, err := read(ctx, s, handles, zones != nil, found)
	if err != nil {
		return err
	}

	m := newMatcher(l.client, l.nodes, s.Scope, inventory)
	var hits, misses []vcenterResult
	for i, q := range queries {
		result := m.result(q, candidates[i])
		seen := len(result.matches) > 0 || result.err != nil
		switch {
		case result.needsNoSearch() || seen && (found.Fresh || current):
			hits = append(hits, m.withDatacenterError(result))
		case found.Fresh:
			misses = append(misses, m.withDatacenterError(result))
		}
	}
	l.removePending(hits)
	l.reportHits(hits, inventory, zones)
	if err := l.confirmDestroyed(ctx, s, misses, inventory); err != nil {
		return err
	}
	l.removePending(misses)
	l.report(misses)
	return nil
}

// read makes no call if there is no VM to read, and the search has shown the datacenters.
func read(ctx context.Context, s *vcenter.Session, handles []string, forZones bool, found vcenter.Found) (vcenter.Inventory, error) {
	if len(handles) == 0 && found.Datacenters != nil {
		return *found.Datacenters, nil
	}
	return s.Read(ctx, handles, forZones)
}

// followCandidates returns the handles to read for a query, and has the watch report their changes.
func (l *vcenterLookup) followCandidates(q *vmQuery, scope string, found vcenter.Found) []string {
	handles := append(l.client.Index.Handles(q.key.UUID), found.Candidates[q.key]...)
	recorded := q.handleIn(scope)
	// One that a listing of every VM has just left out is for confirmDestroyed to ask about.
	unlisted := found.Datacenters != nil && !l.client.Index.Has(recorded)
	if recorded != "" && !unlisted {
		handles = append(handles, recorded)
	}
	slices.Sort(handles)
	handles = slices.Compact(handles)
	for _, handle := range handles {
		l.client.Index.Follow(handle, q.key.UUID)
	}
	return handles
}

func (l *vcenterLookup) removePending(results []vcenterResult) {
	done := map[*vmQuery]bool{}
	for _, result := range results {
		done[result.query] = true
	}
	l.pending = slices.DeleteFunc(slices.Clone(l.pending), func(q *vmQuery) bool { return done[q] })
}

func (l *vcenterLookup) needsZone(q *vmQuery) bool {
	return q.Initialize && l.nodes.Categories.Zone != ""
}

// reportHits reports at once the results that need no zone, and the others once they have it.
func (l *vcenterLookup) reportHits(hits []vcenterResult, inventory vcenter.Inventory, zones *vcenter.ZoneReader) {
	var complete, withoutZone []vcenterResult
	for _, result := range hits {
		if len(result.matches) > 0 && l.needsZone(result.query) {
			withoutZone = append(withoutZone, result)
		} else {
			complete = append(complete, result)
		}
	}
	l.report(complete)
	if len(withoutZone) == 0 {
		return
	}
	l.zoneReads.Go(func() {
		for _, result := range withoutZone {
			for i := range result.matches {
				found := &result.matches[i]
				err := panics.Recover(func() error { return found.setTopology(zones, inventory) })
				found.addIncomplete("zone of", err)
			}
		}
		l.report(withoutZone)
	})
}

// confirmDestroyed asks whether each recorded VM that the read left out is gone, and
// adds the answer to its result.
func (l *vcenterLookup) confirmDestroyed(ctx context.Context, s *vcenter.Session, misses []vcenterResult, inventory vcenter.Inventory) error {
	var handles []string
	var affected []*vcenterResult
	for i, result := range misses {
		recorded := result.query.handleIn(s.Scope)
		if recorded != "" && inventory.VMs[recorded] == nil && result.err == nil {
			handles = append(handles, recorded)
			affected = append(affected, &misses[i])
		}
	}
	errs, err := s.ConfirmDestroyed(ctx, handles)
	if err != nil {
		return err
	}
	for i, result := range affected {
		result.err = l.client.WrapError(errs[handles[i]])
		result.destroyed = result.err == nil
	}
	return nil
}

func searchKeys(queries []*vmQuery) []vcenter.SearchKey {
	var keys []vcenter.SearchKey
	listed := map[vcenter.SearchKey]bool{}
	for _, q := range queries {
		if !listed[q.key] {
			listed[q.key] = true
			keys = append(keys, q.key)
		}
	}
	return keys
}
