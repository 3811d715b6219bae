package vcenter

import (
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// watches knows the property collectors that clients wait on, and mends two
// habits of the simulator that a real vCenter does not have: a wait outlives
// its session, and one new VM makes a view announce every VM again, at which
// a removal can be lost.
type watches struct {
	mu         sync.Mutex
	collectors map[*simulator.PropertyCollector]string // To the key of the session.
}

// observe sees every SOAP call before the simulator does.
func (w *watches) observe(ctx *simulator.Context, call *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if ctx.Session == nil {
		return nil, nil
	}
	switch call.Name {
	case "Logout":
		w.end(ctx.Map, func(session string) bool { return session == ctx.Session.Key })
	case "CancelRetrievePropertiesEx":
		return replace(call, &pageCanceller{call.This}), nil
	case "WaitForUpdatesEx", "DestroyPropertyCollector":
		if collector, ok := ctx.Session.Get(call.This).(*simulator.PropertyCollector); ok {
			w.note(ctx, collector, call.Name == "WaitForUpdatesEx")
			if wait, ok := call.Body.(*types.WaitForUpdatesEx); ok && wait.Version == "" {
				return replace(call, &missingReporter{collector}), nil
			}
		}
	}
	return nil, nil
}

// replace renames a call's object, as the simulator would prefer the session's own to handler.
func replace(call *simulator.Method, handler mo.Reference) mo.Reference {
	call.This.Value += "-replaced"
	return handler
}

// pageCanceller supplies a method of the property collector that the simulator lacks.
type pageCanceller struct{ types.ManagedObjectReference }

func (pageCanceller) CancelRetrievePropertiesEx(*types.CancelRetrievePropertiesEx) soap.HasFault {
	return &methods.CancelRetrievePropertiesExBody{Res: &types.CancelRetrievePropertiesExResponse{}}
}

// missingReporter is a property collector whose first update has the missingSet that the
// API documents for reportMissingObjectsInResults. The simulator leaves it out.
type missingReporter struct{ *simulator.PropertyCollector }

func (m *missingReporter) WaitForUpdatesEx(ctx *simulator.Context, request *types.WaitForUpdatesEx) soap.HasFault {
	answer := m.PropertyCollector.WaitForUpdatesEx(ctx, request).(*methods.WaitForUpdatesExBody)
	if answer.Res == nil {
		return answer
	}
	for _, ref := range m.Filter {
		update := types.PropertyFilterUpdate{Filter: ref}
		for _, object := range ctx.Session.Get(ref).(*simulator.PropertyFilter).Spec.ObjectSet {
			if ctx.Session.Get(object.Obj) == nil {
				fault := types.LocalizedMethodFault{Fault: &types.ManagedObjectNotFound{Obj: object.Obj}}
				update.MissingSet = append(update.MissingSet, types.MissingObject{Obj: object.Obj, Fault: fault})
			}
		}
		if len(update.MissingSet) > 0 {
			answer.Res.Returnval.FilterSet = append(answer.Res.Returnval.FilterSet, update)
		}
	}
	return answer
}

func (w *watches) note(ctx *simulator.Context, collector *simulator.PropertyCollector, waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !waiting {
		delete(w.collectors, collector)
		return
	}
	if w.collectors == nil {
		w.collectors = map[*simulator.PropertyCollector]string{}
	}
	w.collectors[collector] = ctx.Session.Key
	for _, ref := range collector.Filter {
		// A filter listens only in order to announce everything again.
		if filter, ok := ctx.Session.Get(ref).(*simulator.PropertyFilter); ok {
			ctx.Map.RemoveHandler(filter)
		}
	}
}

func anySession(string) bool { return true }

func (w *watches) end(registry *simulator.Registry, chosen func(session string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for collector, session := range w.collectors {
		if chosen(session) {
			collector.CancelWaitForUpdates(nil)
			registry.RemoveHandler(collector)
			delete(w.collectors, collector)
		}
	}
}

// batch shows the collectors all that add does as one change, so that they
// reread the inventory once.
func (w *watches) batch(ctx *simulator.Context, root mo.Reference, add func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for collector := range w.collectors {
		ctx.Map.RemoveHandler(collector)
	}
	add()
	for collector := range w.collectors {
		ctx.Map.AddHandler(collector)
		collector.PutObject(ctx, root)
	}
}

// Watches counts the property collectors that clients have waited on and not destroyed.
func (s *Server) Watches() int {
	s.watches.mu.Lock()
	defer s.watches.mu.Unlock()
	return len(s.watches.collectors)
}
