package routes

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// pass lasts from one listing of the tables to the next. It saves repeated calls:
// an instance is prepared once, however many tables and IP families it has routes in.
type pass struct {
	// vpc is the VPC of the tables.
	vpc string

	// listing reads vpcTables, which only a deletion needs.
	listing   step
	vpcTables atomic.Pointer[[]types.RouteTable]

	mu       sync.Mutex
	prepared map[string]*step
}

func newPass(vpc string) *pass { return &pass{vpc: vpc, prepared: map[string]*step{}} }

// preparation returns the step that makes an instance ready for routes.
func (p *pass) preparation(instance string) *step {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prepared[instance] == nil {
		p.prepared[instance] = &step{}
	}
	return p.prepared[instance]
}

// step is a call that several routes need, and that may be repeated.
type step struct {
	gate cloud.Gate
	done atomic.Bool
}

// once makes the call unless it has succeeded before.
func (s *step) once(ctx context.Context, call func() error) error {
	leave, err := s.gate.Enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if s.done.Load() {
		return nil
	}
	if err := call(); err != nil {
		return err
	}
	s.done.Store(true)
	return nil
}
