package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
)

// minSteps is the least number of steps between a sequence's first Nodes and its last deletions.
const minSteps = 20

// sequence is all that a seed decides.
type sequence struct {
	managedGroups, sharedProbe bool
	rounds                     []round
}

// global returns the lines for [Global] in both programs' file.
func (s sequence) global() (lines []string) {
	if s.managedGroups {
		lines = append(lines, "NLBSecurityGroupMode = Managed")
	}
	if s.sharedProbe {
		lines = append(lines, "ClusterServiceLoadBalancerHealthProbeMode = Shared")
	}
	return lines
}

// round is steps that are taken together, each on another object. It changes Nodes or
// Services but not both, as the stock CCM's workers for the two race with each other.
type round struct {
	nodes    []nodeStep
	services []serviceStep
	// takeOver kills both programs, and starts each in the other's place. They are killed
	// at their write number killAt, which does not reach the cloud, or else when they are done.
	takeOver bool
	killAt   int
}

type nodeAction string

const (
	join       nodeAction = "join"
	joinByName nodeAction = "join without a providerID"
	relabel    nodeAction = "relabel"
	exclude    nodeAction = "exclude"
	include    nodeAction = "include"
	stop       nodeAction = "stop"
	resume     nodeAction = "resume"
	terminate  nodeAction = "terminate"
	remove     nodeAction = "delete"
)

type nodeStep struct {
	action nodeAction
	// pool is the label that the Node joins with, or is given.
	name, pool string
}

// serviceStep creates a Service if before is nil, and deletes it if after is.
type serviceStep struct{ before, after *service }

func (s serviceStep) String() string {
	switch {
	case s.before == nil:
		return fmt.Sprintf("create %+v", *s.after)
	case s.after == nil:
		return "delete " + s.before.name
	}
	var changes []string
	for _, change := range s.annotationChanges() {
		changes = append(changes, fmt.Sprintf("%s %s %q", change.verb, change.key, s.after.annotations[change.key]))
	}
	spec := *s.after
	spec.annotations = nil
	return fmt.Sprintf("update %+v: %s", spec, strings.Join(changes, ", "))
}

type annotationChange struct {
	verb, key string
	network   bool
}

func (s serviceStep) annotationChanges() (changes []annotationChange) {
	if s.after == nil {
		return nil
	}
	before := service{}
	if s.before != nil {
		before = *s.before
	}
	for _, key := range slices.Sorted(maps.Keys(annotationValues(s.after.network))) {
		change := annotationChange{key: key, network: s.after.network}
		switch {
		case !before.has(key) && s.after.has(key):
			change.verb = "set"
		case before.has(key) && !s.after.has(key):
			change.verb = "remove"
		case before.annotations[key] != s.after.annotations[key]:
			change.verb = "change"
		default:
			continue
		}
		changes = append(changes, change)
	}
	return changes
}

// generator keeps what the cluster holds after the rounds so far.
type generator struct {
	*rand.Rand
	sequence
	// slots holds a Classic Service, an NLB's, and one of either kind. Any may be nil.
	slots [3]*service
	// spare is the Node beyond the two that stay, so that every selector has a target.
	spare             string
	created, launched int
}

func generate(seed uint64) sequence {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.managedGroups, g.sharedProbe = g.oneIn(3), g.oneIn(4)
	g.changeNodes(g.launch(join, "front"), g.launch(join, "back"))
	takeOverAt, takenOver := g.IntN(minSteps-5), false
	for g.steps() < minSteps+2 || !takenOver {
		switch {
		case !takenOver && g.steps()-2 >= takeOverAt:
			g.changeServices()
			last := &g.rounds[len(g.rounds)-1]
			last.takeOver, takenOver = true, true
			if !g.oneIn(4) {
				last.killAt = 2 + g.IntN(7)
			}
		case g.created == 0 || g.oneIn(2):
			g.changeServices()
		case !g.oneIn(4):
			g.changeSpareNode()
		default:
			g.tryAndRevert()
		}
	}
	var deletions round
	for _, current := range g.slots {
		if current != nil {
			deletions.services = append(deletions.services, serviceStep{before: current})
		}
	}
	g.rounds = append(g.rounds, deletions)
	return g.sequence
}

func (s sequence) steps() (count int) {
	for _, r := range s.rounds {
		count += len(r.nodes) + len(r.services)
	}
	return count
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) launch(action nodeAction, pool string) nodeStep {
	g.launched++
	return nodeStep{action, fmt.Sprint("node", g.launched), pool}
}

func (g *generator) changeNodes(steps ...nodeStep) { g.rounds = append(g.rounds, round{nodes: steps}) }

func (g *generator) changeSpareNode() {
	step := nodeStep{pick(g, relabel, exclude, stop, terminate, remove), g.spare, pick(g, "front", "back", "")}
	switch {
	case g.spare == "":
		step = g.launch(pick(g, join, joinByName), step.pool)
		g.spare = step.name
	case step.action == exclude:
		g.changeNodes(step)
		step.action = pick(g, include, include, remove)
	case step.action == stop:
		g.changeNodes(step)
		step.action = pick(g, resume, terminate)
	}
	if step.action == terminate || step.action == remove {
		g.spare = ""
	}
	g.changeNodes(step)
}

// changeServices takes one step in each slot.
func (g *generator) changeServices() {
	var r round
	for slot, before := range g.slots {
		switch {
		case before == nil:
			g.slots[slot] = g.newService(slot)
		case g.oneIn(8):
			g.slots[slot] = nil
		default:
			g.slots[slot] = g.edit(*before)
		}
		r.services = append(r.services, serviceStep{before, g.slots[slot]})
	}
	g.rounds = append(g.rounds, r)
}

func (g *generator) newService(slot int) *service {
	g.created++
	s := service{name: fmt.Sprint("service", g.created), network: slot == 1 || slot == 2 && g.oneIn(2), nodePorts: 30000 + 10*int32(g.created)}
	values := annotationValues(s.network)
	if slot != 1 { // Two load balancers cannot have one address.
		delete(values, "eip-allocations")
		delete(values, "private-ipv4-addresses")
	}
	for {
		s.annotations = map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if g.oneIn(3) {
				s.annotations[key] = pick(g, values[key]...)
			}
		}
		if s.network {
			s.annotations["type"] = "nlb"
		}
		s.secure, s.local, s.udp, s.sourceRanges = g.oneIn(3), g.oneIn(4), s.network && g.oneIn(6), g.sourceRanges()
		if s.creatable() {
			return &s
		}
	}
}

func (g *generator) sourceRanges() []string {
	return pick(g, nil, nil, []string{"10.1.0.0/16"}, []string{"10.1.0.0/16", "198.51.100.0/24"})
}

// edit changes several things, in ways that both programs can follow.
func (g *generator) edit(before service) *service {
	after := before
	for edits := 0; edits < 5 || reflect.DeepEqual(before, after); {
		// Half the edits are of annotations that the Service has, or few would be changed.
		key := pick(g, append(slices.Sorted(maps.Keys(after.annotations)), g.anyKey())...)
		next := g.editAnnotation(after, pick(g, key, g.anyKey()))
		if g.oneIn(5) {
			next = g.editSpec(after)
		}
		if next.valid() && before.canBecome(next, g.managedGroups) {
			after = next
			edits++
		}
	}
	return &after
}

func (g *generator) anyKey() string {
	return pick(g, slices.Sorted(maps.Keys(annotationValues(false)))...)
}

func (g *generator) editAnnotation(s service, key string) service {
	s = s.clone()
	if s.has(key) && g.oneIn(2) {
		delete(s.annotations, key)
		return s
	}
	others := slices.DeleteFunc(annotationValues(s.network)[key], func(value string) bool { return s.has(key) && value == s.annotations[key] })
	s.annotations[key] = pick(g, others...)
	return s
}

func (g *generator) editSpec(s service) service {
	switch g.IntN(4) {
	case 0:
		s.secure = !s.secure
	case 1:
		s.moved = !s.moved
	case 2:
		s.local = !s.local
	default:
		s.sourceRanges = g.sourceRanges()
	}
	return s
}

// tryAndRevert gives each Service a change that a program refuses or cannot make, then
// another of the same annotation, and takes both back. If they stayed, one program would
// stop following the Service, and later steps would have nothing to compare.
func (g *generator) tryAndRevert() {
	var rounds [3]round
	for _, before := range g.slots {
		if before == nil {
			continue
		}
		key, first := "", *before
		for !first.valid() || before.canBecome(first, g.managedGroups) {
			key = g.anyKey()
			first = g.editAnnotation(*before, key)
		}
		versions := []*service{before, &first, before}
		if second := g.editAnnotation(first, key); second.valid() && !reflect.DeepEqual(second, *before) {
			versions = []*service{before, &first, &second, before}
		}
		for i, version := range versions[1:] {
			rounds[i].services = append(rounds[i].services, serviceStep{versions[i], version})
		}
	}
	for _, r := range rounds {
		if len(r.services) > 0 {
			g.rounds = append(g.rounds, r)
		}
	}
}
