package loadbalancer

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// deletedTTL outlasts both a request's way to AWS and the time until the next inventory.
const deletedTTL = 6 * time.Hour

// deletedServices are those whose load balancers this process has deleted lately.
//
// Whatever appears under their names afterwards was asked for by this cluster, and
// arrived late. That is the only proof there is for a rule, which has no tags, and
// for a load balancer whose tags the IAM policy does not allow reading.
type deletedServices struct {
	clock clock.PassiveClock

	mu sync.Mutex
	at map[model.Identity]time.Time
}

func (d *deletedServices) add(service model.Identity) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire()
	d.at[service] = d.clock.Now()
}

func (d *deletedServices) list() []model.Identity {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.expire()
	return slices.Collect(maps.Keys(d.at))
}

func (d *deletedServices) expire() {
	maps.DeleteFunc(d.at, func(_ model.Identity, at time.Time) bool { return d.clock.Since(at) > deletedTTL })
}
