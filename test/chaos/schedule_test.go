package chaos

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// kind is something that happens to a Node, a Service, a replica or a cloud.
type kind string

// These are the work that the product has to do.
const (
	join          kind = "join"
	joinWithoutID kind = "join without providerID"
	flap          kind = "turn not Ready"
	stop          kind = "stop"
	revive        kind = "turn Ready"
	terminate     kind = "terminate"
	purge         kind = "purge"
	destroy       kind = "destroy"

	routedNodeDies       kind = "routed Node dies"
	reuseBySameProvider  kind = "podCIDR reused"
	reuseByOtherProvider kind = "podCIDR reused by another provider"

	editPorts         kind = "edit ports"
	editSourceRanges  kind = "edit source ranges"
	requestOtherShard kind = "ask for another shard"
	retypeService     kind = "retype and retype back"
	deleteService     kind = "delete and create later"
	recreateService   kind = "delete and create at once"
)

// These are the faults.
const (
	kill      kind = "SIGKILL"
	shutDown  kind = "SIGTERM"
	freeze    kind = "SIGSTOP"
	cut       kind = "cut from the API server"
	blackHole kind = "black hole to the API server"
	delay     kind = "requests to the API server held back"
	rewind    kind = "restart on an old version"

	holdNodeWatch    kind = "watch of Nodes held back"
	holdServiceWatch kind = "watch of Services held back"
	holdAllWatches   kind = "all watches held back"

	outage      kind = "cloud down"
	hang        kind = "cloud hangs"
	staleAnswer kind = "cloud answers late"
	throttle    kind = "cloud throttles"

	landsAfterError kind = "write lands after its caller gave up"
	landsAfterDeath kind = "write lands after its caller died"
	routeLandsLate  kind = "write to a reused podCIDR's route lands late"
)

// span is a range of durations to choose from.
type span struct{ least, most time.Duration }

// deck is the kinds of step that lanes of one sort are dealt.
type deck struct {
	kinds []kind
	calm  span
	// hold is for the kinds that are not in holds.
	hold  span
	holds map[kind]span
	// overhead is roughly what a step spends besides, such as on waiting for a write
	// to hold. It only serves to make lanes end together.
	overhead time.Duration
}

var (
	nodeDeck = deck{
		kinds: []kind{join, joinWithoutID, flap, stop, revive, terminate, purge, destroy},
		calm:  span{0, 600 * time.Millisecond},
	}
	podCIDRDeck = deck{
		kinds: []kind{routedNodeDies, reuseBySameProvider, reuseByOtherProvider},
		calm:  span{2 * time.Second, 8 * time.Second},
	}
	// For a Service, hold is how long it goes without a load balancer.
	serviceDeck = deck{
		kinds: []kind{editPorts, editSourceRanges, requestOtherShard, retypeService, deleteService, recreateService},
		calm:  span{0, 3 * time.Second},
		holds: map[kind]span{retypeService: {0, 4 * time.Second}, deleteService: {2 * time.Second, 10 * time.Second}},
	}

	// Most faults of a replica outlast its Lease.
	replicaDeck = deck{
		kinds:    []kind{kill, shutDown, freeze, cut, blackHole, delay, rewind},
		calm:     span{2 * time.Second, 10 * time.Second},
		hold:     span{leaseDuration + time.Second, 2 * leaseDuration},
		holds:    map[kind]span{kill: {0, leaseDuration}, shutDown: {0, leaseDuration}},
		overhead: time.Second,
	}
	watchDeck = deck{
		kinds: []kind{holdNodeWatch, holdServiceWatch, holdAllWatches},
		calm:  span{2 * time.Second, 8 * time.Second},
		hold:  span{time.Second, 5 * time.Second},
	}
	// Most outages outlast the grace, so that an error taken for a miss would delete a Node.
	endpointDeck = deck{
		kinds: []kind{outage, hang, staleAnswer, throttle},
		calm:  span{2 * time.Second, 8 * time.Second},
		hold:  span{notFoundGrace, 4 * notFoundGrace},
	}
	lateWriteDeck = deck{
		kinds:    []kind{landsAfterError, landsAfterDeath, routeLandsLate},
		calm:     span{0, 2 * time.Second},
		hold:     span{2 * time.Second, 8 * time.Second},
		overhead: 5 * time.Second,
	}
)

// step waits for calm, then does something and keeps it up for hold.
type step struct {
	kind       kind
	calm, hold time.Duration
	// pick chooses among the Nodes or Services that the step could apply to.
	pick int
}

// dealer deals a deck's steps. It shuffles anew when it has dealt every kind.
type dealer struct {
	deck
	random *rand.Rand
	left   []kind
	dealt  int
}

func (d *dealer) next() step {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.kinds)
		d.random.Shuffle(len(d.left), func(a, b int) { d.left[a], d.left[b] = d.left[b], d.left[a] })
	}
	k := d.left[0]
	d.left = d.left[1:]
	d.dealt++
	return step{kind: k, calm: d.choose(d.calm), hold: d.choose(cmp.Or(d.holds[k], d.hold)), pick: d.random.IntN(1 << 20)}
}

func (d *dealer) choose(s span) time.Duration {
	return s.least + time.Duration(d.random.Int64N(int64(s.most-s.least)+1))
}

// scheduler makes a run's steps from its seed. Each deck has its own stream of
// random numbers, so the faults do not depend on how much work gets done.
type scheduler struct {
	seed    uint64
	dealers map[*deck]*dealer
}

func newScheduler(seed uint64) *scheduler { return &scheduler{seed, map[*deck]*dealer{}} }

func (s *scheduler) dealerOf(d *deck) *dealer {
	if s.dealers[d] == nil {
		s.dealers[d] = &dealer{deck: *d, random: rand.New(rand.NewPCG(s.seed, uint64(len(s.dealers))))}
	}
	return s.dealers[d]
}

// dealFaults fills lanes, given by their decks, so that they are about equally
// long. It deals more than count only if that is needed to have every kind.
func (s *scheduler) dealFaults(count int, decks []*deck) [][]step {
	lanes := make([][]step, len(decks))
	lengths := make([]time.Duration, len(decks))
	for dealt := 0; ; dealt++ {
		shortest := -1
		for i, d := range decks {
			wanted := dealt < count || s.dealerOf(d).dealt < len(d.kinds)
			if wanted && (shortest < 0 || lengths[i] < lengths[shortest]) {
				shortest = i
			}
		}
		if shortest < 0 {
			return lanes
		}
		next := s.dealerOf(decks[shortest]).next()
		lanes[shortest] = append(lanes[shortest], next)
		lengths[shortest] += next.calm + next.hold + decks[shortest].overhead
	}
}
