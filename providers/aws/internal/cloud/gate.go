package cloud

import (
	"context"
	"sync"
	"time"
)

// gatePatience is how long one caller can keep a Gate to itself.
const gatePatience = 3 * time.Second

// Gate lets one caller at a time make a call whose result the others can reuse.
// Unlike a mutex it opens by itself after a few seconds, so that a call that
// hangs does not stop the others. The zero value is ready.
type Gate struct {
	mu sync.Mutex
	// turn ends when the caller inside leaves, or has had its time.
	turn context.Context
}

// Enter waits for the caller's turn. It fails only if ctx ends.
func (g *Gate) Enter(ctx context.Context) (leave func(), err error) {
	for {
		g.mu.Lock()
		current := g.turn
		if current == nil || current.Err() != nil {
			turn, cancel := context.WithTimeout(ctx, gatePatience)
			g.turn = turn
			g.mu.Unlock()
			return cancel, nil
		}
		g.mu.Unlock()

		select {
		case <-current.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
