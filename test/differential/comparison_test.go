package differential

import "slices"

// history is what a sequence has asked for so far.
type history struct {
	// versions has every version of every Service, and live the last of those that exist.
	versions map[string][]service
	live     map[string]service
	// relabelled has the pool of each Node that has been given another.
	relabelled map[string]string
	// inherited has the rule of each lasting difference that was allowed.
	inherited map[fact]string
	// found is the state in which multiccm took over from the stock CCM.
	found state
}

func newHistory() history {
	return history{versions: map[string][]service{}, live: map[string]service{}, relabelled: map[string]string{}, inherited: map[fact]string{}}
}

func (h history) record(r round) {
	for _, step := range r.nodes {
		if step.action == relabel {
			h.relabelled[step.name] = step.pool
		}
	}
	for _, step := range r.services {
		if step.after == nil {
			delete(h.live, step.before.name)
			continue
		}
		h.live[step.after.name] = *step.after
		h.versions[step.after.name] = append(h.versions[step.after.name], *step.after)
	}
}

// comparison is what the rules may know.
type comparison struct {
	history
	stock, ours   state
	stockFailures map[string]string
}

// unexplained returns the differences that no rule allows, and the rules that allow the others.
func (c comparison) unexplained() (rest []difference, used map[string]bool) {
	table := rules()
	used = map[string]bool{}
	for _, d := range differences(c.stock, c.ours) {
		i := slices.IndexFunc(table, func(r rule) bool { return c.inherited[d.fact] == r.name || r.allows != nil && r.allows(c, d) })
		if i < 0 {
			rest = append(rest, d)
			continue
		}
		used[table[i].name] = true
		if table[i].lasting {
			c.inherited[d.fact] = table[i].name
		}
	}
	return rest, used
}
