package vsphere

import (
	"errors"
	"slices"
)

var errNoAnswerYet = errors.New("no answer yet")

// inquiry is the progress of one query: whom it has asked, and what they said.
type inquiry struct {
	*want
	asked    []*vcenter
	findings map[*vcenter]finding
	// waiting is set once it has a match, and gives the others a moment.
	waiting  bool
	answered bool
}

// firstToAsk spares the vCenters that have no reason to have the VM, as each of
// them would search for every Node of the others.
func (q *inquiry) firstToAsk(vcenters []*vcenter) []*vcenter {
	likely := slices.DeleteFunc(slices.Clone(vcenters), func(v *vcenter) bool {
		scope, _ := v.status()
		return q.handleIn(scope) == "" && len(v.index.handles(q.id)) == 0
	})
	if len(likely) == 0 {
		return vcenters
	}
	// Without a handle that can be read, a twin elsewhere would matter, and
	// only a current index rules one out.
	unsure := q.handle == "" || slices.ContainsFunc(likely, (*vcenter).down)
	return slices.DeleteFunc(slices.Clone(vcenters), func(v *vcenter) bool {
		scope, _ := v.status()
		return !slices.Contains(likely, v) && scope != "" && (!unsure || v.index.current())
	})
}

// nextToAsk returns the others, once those asked have shown no match. A miss
// needs them all, but after a doubt only a hit could change the answer.
func (q *inquiry) nextToAsk(vcenters []*vcenter) []*vcenter {
	doubted := slices.ContainsFunc(q.heard(), func(f finding) bool { return f.doubt != nil })
	return slices.DeleteFunc(slices.Clone(vcenters), func(v *vcenter) bool {
		return slices.Contains(q.asked, v) || doubted && v.index.current()
	})
}

// silent returns the vCenters that have yet to answer.
func (q *inquiry) silent() []*vcenter {
	return slices.DeleteFunc(slices.Clone(q.asked), func(v *vcenter) bool {
		_, answered := q.findings[v]
		return answered
	})
}

// heard returns a finding for each vCenter asked, with a doubt for the silent.
func (q *inquiry) heard() []finding {
	findings := make([]finding, len(q.asked))
	for i, v := range q.asked {
		f, answered := q.findings[v]
		if !answered {
			f.doubt = v.blame(errNoAnswerYet)
		}
		findings[i] = f
	}
	return findings
}
