package queue

import (
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"sync"
	"time"

	cloudapi "k8s.io/cloud-provider/api"
)

const (
	// freeRepeats is how often a change can be made in a row without a delay.
	freeRepeats = 5

	// lastedAfter is how long a change must have been left alone to count as lasting.
	lastedAfter = 30 * time.Second
)

// ErrUndone is wrapped by the error of [Repeats.Check].
var ErrUndone = errors.New("something keeps undoing this change")

// Repeats slows down a fight with another controller. A queue delays only
// failures, and in a fight every change succeeds. The zero value is ready to use.
type Repeats struct {
	mu     sync.Mutex
	seed   maphash.Seed
	made   map[uint64]repeat
	pruned time.Time
}

// repeat is how often a change has been made in a row, and when it may be made again.
type repeat struct {
	count   int
	allowed time.Time
}

func (r repeat) lasted(now time.Time) bool { return now.Sub(r.allowed) > lastedAfter }

// Check returns nil if the change may be made to the object now. Otherwise the
// error wraps ErrUndone, and a RetryError with the remaining delay.
func (r *Repeats) Check(now time.Time, object, change string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.made[r.keyLocked(object, change)]
	if !now.Before(last.allowed) {
		return nil
	}
	wait := cloudapi.NewRetryError("so it is made ever more slowly. Look for another controller that manages the object", last.allowed.Sub(now))
	return fmt.Errorf("%w, %w", ErrUndone, wait)
}

// Record notes that the change has been made.
func (r *Repeats) Record(now time.Time, object, change string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := r.keyLocked(object, change)
	if now.Sub(r.pruned) > lastedAfter {
		maps.DeleteFunc(r.made, func(_ uint64, last repeat) bool { return last.lasted(now) })
		r.pruned = now
	}
	next := repeat{count: 1, allowed: now}
	if last := r.made[key]; !last.lasted(now) {
		next.count = last.count + 1
	}
	if next.count >= freeRepeats {
		next.allowed = now.Add(Backoff{First: time.Second, Longest: 5 * time.Minute}.After(next.count - freeRepeats + 1))
	}
	r.made[key] = next
}

// keyLocked returns a hash, because a burst of Nodes would otherwise keep the text of every write.
func (r *Repeats) keyLocked(object, change string) uint64 {
	if r.made == nil {
		r.seed = maphash.MakeSeed()
		r.made = map[uint64]repeat{}
	}
	return maphash.Comparable(r.seed, [2]string{object, change})
}
