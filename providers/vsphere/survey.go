package vsphere

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// survey answers a batch of wants from one vCenter. It reports each exactly
// once, and as early as it can.
type survey struct {
	*vcenter
	pending []*want
	report  func([]finding)

	// zoning runs beside the rest, so that a slow tag service delays only the
	// Nodes that need a zone.
	zoning sync.WaitGroup
}

func (v *vcenter) survey(ctx context.Context, wants []*want, report func([]finding)) {
	job := &survey{vcenter: v, pending: wants, report: report}
	defer job.zoning.Wait()
	if err := v.contact(ctx, func(s *session) error { return job.run(ctx, s) }); err != nil {
		failed := make([]finding, len(job.pending))
		for i, w := range job.pending {
			failed[i] = finding{want: w, doubt: v.blame(err)}
		}
		report(failed)
	}
}

// run first reads the VMs that are known, and searches only for what is left.
func (job *survey) run(ctx context.Context, s *session) error {
	current := job.index.current()
	known := slices.DeleteFunc(slices.Clone(job.pending), func(w *want) bool {
		return w.handleIn(s.scope) == "" && (!current || len(job.index.handles(w.id)) == 0)
	})
	if len(known) > 0 {
		if err := job.examine(ctx, s, known, nil, false); err != nil {
			return err
		}
	}
	for len(job.pending) > 0 {
		found, fresh, err := s.search(ctx, targetsOf(job.pending))
		if err != nil {
			return err
		}
		if err := job.examine(ctx, s, job.pending, found, fresh); err != nil {
			return err
		}
	}
	return nil
}

// examine reads the VMs that may be the wants', and reports the wants for which
// a search could add nothing. After a fresh search, that is all of them.
func (job *survey) examine(ctx context.Context, s *session, wants []*want, found leads, searched bool) error {
	current := job.index.current()
	candidates, all := job.candidates(s, wants, found)
	var zones *zoneReader
	if len(all) > 0 && slices.ContainsFunc(wants, job.needsZone) {
		zones = s.newZoneReader(ctx)
		job.zoning.Go(zones.prefetch)
	}
	seen, err := s.read(ctx, all, zones != nil)
	if err != nil {
		return err
	}
	job.learn(all, seen)

	judge := newJudge(job.vcenter, s.scope, seen)
	var hits, misses []finding
	settled := map[*want]bool{}
	for i, w := range wants {
		f := judge.finding(w, candidates[i])
		switch sighted := len(f.matches) > 0 || f.doubt != nil; {
		case f.byHandle() || sighted && (searched || current):
			hits, settled[w] = append(hits, judge.qualify(f)), true
		case searched:
			misses, settled[w] = append(misses, judge.qualify(f)), true
		}
	}
	job.pending = slices.DeleteFunc(slices.Clone(job.pending), func(w *want) bool { return settled[w] })
	job.reportHits(hits, seen, zones)
	job.reportMisses(ctx, s, misses, seen)
	return nil
}

// candidates returns the handles to read for each want, and all of them.
func (job *survey) candidates(s *session, wants []*want, found leads) (each [][]string, all []string) {
	for _, w := range wants {
		handles := append(job.index.handles(w.id), found[w.target]...)
		if handle := w.handleIn(s.scope); handle != "" {
			handles = append(handles, handle)
		}
		slices.Sort(handles)
		handles = slices.Compact(handles)
		for _, handle := range handles {
			job.index.follow(handle, w.id)
		}
		each, all = append(each, handles), append(all, handles...)
	}
	return each, all
}

func (job *survey) learn(handles []string, seen inventory) {
	for _, handle := range handles {
		if m, exists := seen.vms[handle]; exists {
			job.index.put(handle, m.id)
		} else {
			job.index.remove(handle)
		}
	}
}

func (job *survey) needsZone(w *want) bool { return w.initialize && job.nodes.Categories.Zone != "" }

func (job *survey) reportHits(hits []finding, seen inventory, zones *zoneReader) {
	var ready, unzoned []finding
	for _, f := range hits {
		if len(f.matches) > 0 && job.needsZone(f.want) {
			unzoned = append(unzoned, f)
		} else {
			ready = append(ready, f)
		}
	}
	job.report(ready)
	if len(unzoned) > 0 {
		job.zoning.Go(func() {
			for _, f := range unzoned {
				for i := range f.matches {
					zones.place(&f.matches[i], seen)
				}
			}
			job.report(unzoned)
		})
	}
}

// reportMisses first asks whether each handle that the read left out is gone.
func (job *survey) reportMisses(ctx context.Context, s *session, misses []finding, seen inventory) {
	var group errgroup.Group
	group.SetLimit(concurrentCalls)
	for i, f := range misses {
		if handle := f.want.handleIn(s.scope); handle != "" && seen.vms[handle] == nil && f.doubt == nil {
			group.Go(func() error {
				err := s.confirmDestroyed(ctx, handle)
				misses[i].gone, misses[i].doubt = err == nil, job.blame(err)
				return nil
			})
		}
	}
	_ = group.Wait() // Each failure went to its own finding.
	job.report(misses)
}

func targetsOf(wants []*want) []target {
	var targets []target
	listed := map[target]bool{}
	for _, w := range wants {
		if !listed[w.target] {
			targets, listed[w.target] = append(targets, w.target), true
		}
	}
	return targets
}
