package vsphere

import (
	"errors"
	"slices"

	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

var errNoAnswerYet = errors.New("no answer yet")

// queryState is the progress of one query: which vCenters were asked, and what they said.
type queryState struct {
	*vmQuery
	asked   []*vcenter.Client
	results map[*vcenter.Client]vcenterResult
	// waiting is set once there is a match, and the other vCenters get a moment to show a duplicate.
	waiting  bool
	answered bool
}

func newQueryState(query *vmQuery) *queryState {
	return &queryState{vmQuery: query, results: map[*vcenter.Client]vcenterResult{}}
}

// firstToAsk leaves out the vCenters that are unlikely to have the VM. Otherwise
// each of them would search for every Node of the others.
func (q *queryState) firstToAsk(vcenters []*vcenter.Client) []*vcenter.Client {
	likely := slices.DeleteFunc(slices.Clone(vcenters), func(c *vcenter.Client) bool {
		return q.handleIn(c.Scope()) == "" && len(c.Index.Handles(q.key.UUID)) == 0
	})
	if len(likely) == 0 {
		return vcenters
	}
	// Without a recorded VM that can be read, a duplicate in another vCenter would
	// matter. Only a current index rules one out.
	duplicatesMatter := q.Handle == "" || slices.ContainsFunc(likely, (*vcenter.Client).Down)
	return slices.DeleteFunc(slices.Clone(vcenters), func(c *vcenter.Client) bool {
		return !slices.Contains(likely, c) && c.Scope() != "" && (!duplicatesMatter || c.Index.Current())
	})
}

// nextToAsk returns the other vCenters, once those asked have shown no match. To say
// that the VM is missing takes all of them. After an error only a match can change
// the answer, so those whose current index lacks the VM are left out.
func (q *queryState) nextToAsk(vcenters []*vcenter.Client) []*vcenter.Client {
	failed := slices.ContainsFunc(q.resultsSoFar(), func(r vcenterResult) bool { return r.err != nil })
	return slices.DeleteFunc(slices.Clone(vcenters), func(c *vcenter.Client) bool {
		return slices.Contains(q.asked, c) || failed && c.Index.Current()
	})
}

// mayHaveCopy returns the vCenters that were not asked, and whose index cannot rule
// out a VM with the UUID. Those whose index has one are among the first to ask.
func (q *queryState) mayHaveCopy(vcenters []*vcenter.Client) []*vcenter.Client {
	return slices.DeleteFunc(slices.Clone(vcenters), func(c *vcenter.Client) bool {
		return slices.Contains(q.asked, c) || c.Index.Current()
	})
}

// pending returns the vCenters that have yet to answer.
func (q *queryState) pending() []*vcenter.Client {
	return slices.DeleteFunc(slices.Clone(q.asked), func(c *vcenter.Client) bool {
		_, answered := q.results[c]
		return answered
	})
}

// resultsSoFar returns a result for each vCenter asked. That of a pending one is an error.
func (q *queryState) resultsSoFar() []vcenterResult {
	results := make([]vcenterResult, len(q.asked))
	for i, c := range q.asked {
		result, answered := q.results[c]
		if !answered {
			result.err = c.WrapError(errNoAnswerYet)
		}
		results[i] = result
	}
	return results
}
