package vsphere

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// verdict turns the findings of every vCenter that matters into a state. A
// vCenter that has not answered has to be among them, as a doubt.
func verdict(w *want, findings []finding) providers.Result {
	var doubts []error
	for _, f := range findings {
		doubts = append(doubts, f.doubt)
	}
	best, doubt := bestMatches(findings), errors.Join(doubts...)
	switch {
	case len(best) > 1:
		return providers.Result{Err: ambiguity(best)}
	case doubt != nil && (len(best) == 0 || needsCertainty(w, best[0])):
		return providers.Result{Err: doubt}
	case len(best) == 0:
		return miss(findings)
	case best[0].vm.running:
		return providers.Result{State: providers.Running, Machine: best[0].machine}
	}
	return providers.Result{State: providers.Stopped, Machine: best[0].machine}
}

// needsCertainty reports whether a match counts only if no vCenter can be
// hiding a better one. Host names repeat, and a stopped VM other than the one
// on record is most likely its replica.
func needsCertainty(w *want, m match) bool {
	return w.hostName != "" || w.handle != "" && m.rank == rankStopped
}

// unbeatable reports whether a match need not wait for the other vCenters.
func unbeatable(w *want, m match) bool {
	return m.rank == rankHandle || m.rank == rankRunning && !w.claim && w.handle == ""
}

// bestMatches returns the distinct VMs of the best rank. Two entries may show
// the same one.
func bestMatches(findings []finding) []match {
	var best []match
	for _, f := range findings {
		for _, m := range f.matches {
			same := func(other match) bool {
				return other.machine.Scope == m.machine.Scope && other.machine.Handle == m.machine.Handle
			}
			if len(best) == 0 || m.rank < best[0].rank {
				best = []match{m}
			} else if m.rank == best[0].rank && !slices.ContainsFunc(best, same) {
				best = append(best, m)
			}
		}
	}
	return best
}

func ambiguity(rivals []match) error {
	var names []string
	for _, m := range rivals {
		names = append(names, fmt.Sprintf("%v in vCenter %s", m.vm, m.vcenter))
	}
	slices.Sort(names)
	return fmt.Errorf("%w: %s", providers.ErrAmbiguous, strings.Join(names[:min(len(names), 5)], ", "))
}

func miss(findings []finding) providers.Result {
	result := providers.Result{State: providers.NotFound}
	for _, f := range findings {
		result.Searched = append(result.Searched, f.scope)
		if f.gone {
			result.State = providers.Vanished
		}
	}
	slices.Sort(result.Searched)
	result.Searched = slices.Compact(result.Searched)
	return result
}
