package cloud

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Each ELB API allows a whole account 40 calls at once and 10 a second, whatever their
// action. Of those, 20 at once and 4 a second may be registrations.
const (
	// soleBurst leaves two calls of room, because the network bunches up evenly sent ones.
	soleBurst            = 38
	soleRate  rate.Limit = 10

	// sharedBurst and sharedRate leave half of the limit to the account's other clients.
	sharedBurst            = 20
	sharedRate  rate.Limit = 5

	// sharedFor spans several resyncs, so that the others are not throttled anew by each.
	sharedFor = time.Hour

	registrationBurst            = 15
	registrationRate  rate.Limit = 3
)

// elbBudget is the most that a shard takes of the account's limit for one ELB API.
// A restart or a resync would exceed that limit, and so would a new Node with many Services.
//
// AWS does not tell who else calls. So the shard starts with nearly all of the limit,
// and goes down to half once a read is throttled. Its own calls are too few to cause that.
type elbBudget struct {
	registrations *rate.Limiter

	mu          sync.Mutex
	calls       *rate.Limiter
	sharedUntil time.Time
}

func newELBBudget() *elbBudget {
	return &elbBudget{
		registrations: rate.NewLimiter(registrationRate, registrationBurst),
		calls:         rate.NewLimiter(soleRate, soleBurst),
	}
}

// reserveCall takes the token that every call needs.
func (b *elbBudget) reserveCall(now time.Time) *rate.Reservation {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Before(b.sharedUntil) {
		b.calls.SetLimitAt(now, sharedRate)
		b.calls.SetBurstAt(now, sharedBurst)
	} else {
		b.calls.SetLimitAt(now, soleRate)
		b.calls.SetBurstAt(now, soleBurst)
	}
	return b.calls.ReserveN(now, 1)
}

// reserveRegistration takes the further token that a registration or deregistration needs.
func (b *elbBudget) reserveRegistration(now time.Time) *rate.Reservation {
	return b.registrations.ReserveN(now, 1)
}

// share records that another client draws on the account's limit.
func (b *elbBudget) share(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sharedUntil = now.Add(sharedFor)
}
