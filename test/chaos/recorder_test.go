package chaos

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// cloudReader reads a cloud that has load balancers and routes. It shares no code
// with the product, and no fault stands in its way.
type cloudReader interface {
	// describe fills in operation, names and either class or listsRoutes. It returns
	// nil for a call that is neither a write nor a listing of routes.
	describe(faultproxy.Call) *cloudCall
	// objects lists the objects of the kinds that a write can create or delete, or of
	// all kinds if write is nil.
	objects(ctx context.Context, write *faultproxy.Call) (map[objectKind][]object, error)
	// loadBalancers leaves out those that are among the foreign objects.
	loadBalancers(ctx context.Context, foreign []object) ([]loadBalancer, error)
}

// recorder keeps the history of one cloud. It lets in one write at a time and
// reads the cloud after each, so every change has a known sender and moment.
type recorder struct {
	t      *testing.T
	reader cloudReader

	// writing is held from a write until the reading after it, and guards state.
	writing sync.Mutex
	state   map[objectKind][]object

	mu    sync.Mutex
	calls []*cloudCall
}

type callKey struct{}

// newProxy returns the way into the cloud for one shard of one replica. Faults
// that are added to it come between a call's sending and its effect.
func (r *recorder) newProxy(options faultproxy.Options, replica, shard string) *faultproxy.Proxy {
	options.Last = r.apply
	proxy := faultproxy.NewForTest(r.t, options)
	proxy.Add(faultproxy.Rule{Fault: func(e faultproxy.Exchange) (*http.Response, error) {
		call := r.reader.describe(e.Call)
		if call == nil {
			return e.Forward(e.Request)
		}
		call.replica, call.shard, call.sent = replica, shard, e.Call.Received
		return r.receive(call, e)
	}})
	return proxy
}

func (r *recorder) receive(call *cloudCall, e faultproxy.Exchange) (*http.Response, error) {
	ctx := e.Request.Context()
	r.update(func() { r.calls = append(r.calls, call) })
	// The context ends once the answer is sent, the connection is cut, or the client leaves.
	context.AfterFunc(ctx, func() {
		r.update(func() { call.ended = time.Now() })
	})
	response, err := e.Forward(e.Request.WithContext(context.WithValue(ctx, callKey{}, call)))
	r.update(func() { call.answered = err == nil && ctx.Err() == nil && response.StatusCode == http.StatusOK })
	return response, err
}

// apply passes a call on to the cloud. A write that has got this far is carried
// out whether or not its client waits.
func (r *recorder) apply(e faultproxy.Exchange) (*http.Response, error) {
	call, recorded := e.Request.Context().Value(callKey{}).(*cloudCall)
	if !recorded || call.listsRoutes {
		return e.Forward(e.Request)
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	ctx := r.t.Context()
	reached := time.Now()
	response, err := e.Forward(e.Request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(body))
	applied := time.Now()

	after, readErr := r.read(ctx, &e.Call)
	if readErr != nil && ctx.Err() == nil {
		r.t.Errorf("After %s: %v", call, readErr)
	}
	r.update(func() {
		call.reached, call.applied = reached, applied
		for kind, objects := range after {
			call.noteChanges(r.state[kind], objects)
			r.state[kind] = objects
		}
	})
	return response, err
}

func (c *cloudCall) noteChanges(before, after []object) {
	for _, o := range before {
		i := slices.IndexFunc(after, func(other object) bool { return other.id == o.id })
		if i < 0 {
			c.deleted = append(c.deleted, o)
		} else if after[i] != o {
			c.changed = append(c.changed, after[i])
		}
	}
	for _, o := range after {
		if !slices.ContainsFunc(before, func(other object) bool { return other.id == o.id }) {
			c.created = append(c.created, o)
		}
	}
}

// read tries again if it fails, as moto does when another call changes what it is listing.
func (r *recorder) read(ctx context.Context, write *faultproxy.Call) (map[objectKind][]object, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	var objects map[objectKind][]object
	err := cluster.Poll(ctx, func(ctx context.Context) (err error) {
		objects, err = r.reader.objects(ctx, write)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the cloud: %w", err)
	}
	return objects, nil
}

// begin returns what the cloud holds before the first write.
func (r *recorder) begin(ctx context.Context) ([]object, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	var err error
	r.state, err = r.read(ctx, nil)
	return flatten(r.state), err
}

// snapshot reads the whole cloud between two writes.
func (r *recorder) snapshot(ctx context.Context, foreign []object) ([]object, []loadBalancer, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	objects, err := r.read(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	balancers, err := r.reader.loadBalancers(ctx, foreign)
	return flatten(objects), balancers, err
}

func flatten(byKind map[objectKind][]object) []object {
	var all []object
	for _, objects := range byKind {
		all = append(all, objects...)
	}
	return all
}

// sentBefore returns copies of the calls, with every effect that they have had so far.
func (r *recorder) sentBefore(t time.Time) []*cloudCall {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	var calls []*cloudCall
	for _, call := range r.calls {
		if call.sent.Before(t) {
			calls = append(calls, new(*call))
		}
	}
	return calls
}

func (r *recorder) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}
