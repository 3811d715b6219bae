package vsphere

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/providers"
)

// decide combines the results of every vCenter that matters into the answer. A
// vCenter that has not answered must be among them, with an error.
func decide(q *vmQuery, results []vcenterResult) providers.Result {
	var errs []error
	for _, result := range results {
		errs = append(errs, result.err)
	}
	err := errors.Join(errs...)
	best := bestMatches(results)
	switch {
	case len(best) > 1:
		return providers.Result{Err: ambiguity(best)}
	case err != nil && (len(best) == 0 || needsAllVCenters(q, best[0])):
		return providers.Result{Err: err}
	case len(best) == 0:
		return missing(results)
	case best[0].vm.Running:
		return providers.Result{State: providers.Running, Machine: best[0].machine}
	}
	machine := best[0].machine
	// Any other VM than the recorded one may be a replica, while the Node's own runs unseen.
	machine.PoweredOff = best[0].vm.PoweredOff && best[0].rank != rankStopped
	return providers.Result{State: providers.Stopped, Machine: machine}
}

// needsAllVCenters reports whether a match counts only once no vCenter can have a
// better one. Host names repeat, and a stopped VM other than the recorded one may be
// its replica.
func needsAllVCenters(q *vmQuery, m match) bool {
	return q.key.HostName != "" || q.Handle != "" && m.rank == rankStopped
}

// conclusive reports whether a match need not wait for the other vCenters.
func conclusive(q *vmQuery, m match) bool {
	return m.rank == rankRecorded || m.rank == rankNamed && !q.isClaim() && q.Handle == ""
}

// bestMatches returns the distinct VMs of the best rank. Two entries of the
// configuration may show the same VM.
func bestMatches(results []vcenterResult) []match {
	var best []match
	for _, result := range results {
		for _, m := range result.matches {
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

func ambiguity(matches []match) error {
	var names []string
	for _, m := range matches {
		names = append(names, fmt.Sprintf("%v in vCenter %s", m.vm, m.client.Name))
	}
	slices.Sort(names)
	return fmt.Errorf("%w: %s", providers.ErrAmbiguous, strings.Join(names[:min(len(names), 5)], ", "))
}

// missing is the answer when every vCenter was searched, and none has the VM.
func missing(results []vcenterResult) providers.Result {
	answer := providers.Result{State: providers.NotFound}
	for _, result := range results {
		answer.Searched = append(answer.Searched, result.scope)
		if result.destroyed {
			answer.State = providers.Vanished
		}
	}
	slices.Sort(answer.Searched)
	answer.Searched = slices.Compact(answer.Searched)
	return answer
}
