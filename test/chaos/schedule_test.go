package chaos

import (
	"math/rand/v2"
	"time"
)

// kind is something that happens to a Node, a replica or a cloud.
type kind string

const (
	join          kind = "join"
	joinWithoutID kind = "join without providerID"
	flap          kind = "turn not Ready"
	stop          kind = "stop"
	revive        kind = "turn Ready"
	terminate     kind = "terminate"
	purge         kind = "purge"
	destroy       kind = "destroy"

	kill      kind = "SIGKILL"
	shutDown  kind = "SIGTERM"
	freeze    kind = "SIGSTOP"
	cut       kind = "cut from the API server"
	blackHole kind = "black hole to the API server"
	delay     kind = "requests to the API server held back"

	outage      kind = "cloud down"
	hang        kind = "cloud hangs"
	staleAnswer kind = "cloud answers late"
	throttle    kind = "cloud throttles"
)

func nodeKinds() []kind {
	return []kind{join, joinWithoutID, flap, stop, revive, terminate, purge, destroy}
}
func replicaKinds() []kind { return []kind{kill, shutDown, freeze, cut, blackHole, delay} }
func cloudKinds() []kind   { return []kind{outage, hang, staleAnswer, throttle} }

// step waits for calm, then does something and keeps it up for hold.
type step struct {
	kind       kind
	calm, hold time.Duration
	// pick chooses among the Nodes or clouds that the step could apply to.
	pick int
}

// schedule is a set of lanes that run side by side, so that faults overlap. A
// slow machine stretches a lane, and skips none of its steps.
type schedule struct {
	nodes            []step
	replicas, clouds [][]step
}

func newSchedule(seed uint64, duration time.Duration, replicas, clouds int) schedule {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	// deal fills the lanes in turn from shuffled decks, of which the first is dealt in full.
	deal := func(lanes int, deck []kind, times func(kind) (calm, hold time.Duration)) [][]step {
		steps := make([][]step, lanes)
		var total time.Duration
		for i := 0; i < len(deck) || total < duration*time.Duration(lanes); i++ {
			if i%len(deck) == 0 {
				random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
			}
			s := step{kind: deck[i%len(deck)], pick: random.IntN(1 << 20)}
			s.calm, s.hold = times(s.kind)
			steps[i%lanes], total = append(steps[i%lanes], s), total+s.calm+s.hold
		}
		return steps
	}
	return schedule{
		nodes: deal(1, nodeKinds(), func(kind) (calm, hold time.Duration) { return between(0, 300*time.Millisecond), 0 })[0],
		replicas: deal(replicas, replicaKinds(), func(k kind) (calm, hold time.Duration) {
			calm = between(2*time.Second, 10*time.Second)
			if k == kill || k == shutDown {
				return calm, between(0, leaseDuration)
			}
			return calm, between(leaseDuration+time.Second, 2*leaseDuration)
		}),
		// Most outages outlast the grace, so that an error taken for a miss would delete a Node.
		clouds: deal(clouds, cloudKinds(), func(kind) (calm, hold time.Duration) {
			return between(3*time.Second, 10*time.Second), between(notFoundGrace, 5*notFoundGrace)
		}),
	}
}
