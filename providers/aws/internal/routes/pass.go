package routes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// maxSharedWait is how long a route waits for a call that another has begun, before it makes its own.
const maxSharedWait = 3 * time.Second

// pass lasts from one listing of the tables to the next. It saves repeated calls:
// an instance is prepared once, however many tables and IP families it has routes in.
type pass struct {
	// vpc is the VPC of the tables.
	vpc string

	// listing reads vpcTables, which only a deletion needs.
	listing   *step
	vpcTables atomic.Pointer[[]types.RouteTable]

	mu       sync.Mutex
	prepared map[string]*step
}

func newPass(vpc string) *pass {
	return &pass{vpc: vpc, listing: newStep(), prepared: map[string]*step{}}
}

// preparation returns the step that makes an instance ready for routes.
func (p *pass) preparation(instance string) *step {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prepared[instance] == nil {
		p.prepared[instance] = newStep()
	}
	return p.prepared[instance]
}

// step is a call that several routes need, and that may be repeated.
type step struct {
	lock *cloudapi.SoftLock
	done atomic.Bool
}

func newStep() *step { return &step{lock: cloudapi.NewSoftLock(maxSharedWait)} }

// once makes the call unless it has succeeded before.
func (s *step) once(ctx context.Context, call func() error) error {
	defer s.lock.Lock(ctx)()
	if s.done.Load() {
		return nil
	}
	if err := call(); err != nil {
		return err
	}
	s.done.Store(true)
	return nil
}
