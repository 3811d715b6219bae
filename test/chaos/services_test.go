package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// services is the cluster's users, and keeps the truth about what they asked for.
type services struct {
	client coreclient.ServiceInterface

	mu      sync.Mutex
	names   []*serviceName
	periods []*period
}

// serviceName is a name that one Service after another has.
type serviceName struct {
	serviceSpec
	// placements are taken in turn, one for each Service.
	placements []placement
	created    int

	// current is the latest period, and nil before the first.
	current *period
	// due is when the name gets its next load balancer, and zero if it has one or is to have none.
	due time.Time
	// retyped is set while the Service is a ClusterIP one. With awaitRelease, it
	// stays one at least until its finalizer has gone.
	retyped, awaitRelease bool
}

// newServices has few in AWS, as moto is slow. Namesakes have the same ports, so
// that the names of their cloud objects collide.
func newServices(c *cluster.Cluster) *services {
	s := &services{client: c.Client.CoreV1().Services(metav1.NamespaceDefault)}
	s.add("web", placement{westBlue, classicBalancer, byAnnotation}, placement{vsphere, virtualServer, byDefault}, placement{westBlue, classicBalancer, byClass})
	s.add("api", placement{westBlue, networkBalancer, byClass}, placement{westBlue, networkBalancer, byAnnotation}, placement{westGreen, classicBalancer, byClass})
	s.add("mail", placement{westGreen, networkBalancer, byAnnotation}, placement{vsphere, virtualServer, byClass})
	s.add("dns", placement{vsphere, virtualServer, byDefault}, placement{vsphere, virtualServer, byAnnotation})
	s.add("shop", placement{vsphere, virtualServer, byClass}, placement{vsphere, virtualServer, byDefault})
	return s
}

// add gives a name its first Service soon.
func (s *services) add(name string, placements ...placement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := serviceSpec{name: name, firstNodePort: 30010 + 10*int32(len(s.names))}
	s.names = append(s.names, &serviceName{serviceSpec: spec, placements: placements, due: time.Now()})
}

// addForeign creates a Service that is another controller's.
func (s *services) addForeign(ctx context.Context) error {
	service := serviceSpec{name: "foreign", firstNodePort: 30000}.service()
	service.Spec.LoadBalancerClass = new("example.com/other")
	_, err := s.client.Create(ctx, service, metav1.CreateOptions{})
	return err
}

// run does what steps have left for later, until ctx ends.
func (s *services) run(ctx context.Context) error {
	for ctx.Err() == nil {
		err := s.catchUp(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
	return nil
}

// catchUp notes which Services have been released, and brings back those that are due.
func (s *services) catchUp(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, err := s.list(ctx)
	if err != nil {
		return err
	}
	for _, n := range s.names {
		service := stored[n.name]
		n.noteRelease(service)
		switch {
		case n.due.IsZero() || time.Now().Before(n.due):
		case service == nil:
			err = s.create(ctx, n)
		case n.retyped && (!n.awaitRelease || !n.current.released.IsZero()):
			err = s.restoreType(ctx, n, service)
		}
		if err != nil && !isPassing(err) {
			return fmt.Errorf("bring back Service %s: %w", n.name, err)
		}
	}
	return nil
}

// isPassing is true for a conflict, and for a node port that the API server has not freed yet.
func isPassing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsInvalid(err) && strings.Contains(err.Error(), "already allocated")
}

func (s *services) list(ctx context.Context) (map[string]*v1.Service, error) {
	list, err := s.client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	byName := map[string]*v1.Service{}
	for i, service := range list.Items {
		byName[service.Name] = &list.Items[i]
	}
	return byName, nil
}

func (n *serviceName) noteRelease(stored *v1.Service) {
	p := n.current
	if p != nil && !p.unwanted.IsZero() && p.released.IsZero() && (stored == nil || len(stored.Finalizers) == 0) {
		p.released = time.Now()
	}
}

func (s *services) create(ctx context.Context, n *serviceName) error {
	n.placement = n.placements[n.created%len(n.placements)]
	began := time.Now()
	stored, err := s.client.Create(ctx, n.service(), metav1.CreateOptions{})
	if err == nil {
		n.created++
		s.begin(n, stored, began)
	}
	return err
}

func (s *services) restoreType(ctx context.Context, n *serviceName, stored *v1.Service) error {
	began := time.Now()
	if err := s.update(ctx, stored, n.serviceSpec); err != nil {
		return err
	}
	if n.current.released.IsZero() {
		n.current.unwanted, n.due, n.retyped = time.Time{}, time.Time{}, false
	} else {
		s.begin(n, stored, began)
	}
	return nil
}

func (s *services) begin(n *serviceName, stored *v1.Service, began time.Time) {
	n.current = &period{
		name: n.name, awsName: ("a" + strings.ReplaceAll(string(stored.UID), "-", ""))[:32],
		owner: n.shard, kind: n.kind, began: began, nodePorts: n.nodePorts(), sources: n.sources,
	}
	n.due, n.retyped = time.Time{}, false
	s.periods = append(s.periods, n.current)
}

// update fails with a conflict if the Service is no longer as stored.
func (s *services) update(ctx context.Context, stored *v1.Service, spec serviceSpec) error {
	spec.applyTo(stored)
	_, err := s.client.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}

// apply carries out a step, as soon as a Service suits it.
func (s *services) apply(ctx context.Context, st step) error {
	return s.applyTo(ctx, st, func(*serviceName) bool { return true })
}

func (s *services) applyTo(ctx context.Context, st step, chosen func(*serviceName) bool) error {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
	defer cancel()
	return cluster.Poll(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		stored, err := s.list(ctx)
		if err != nil {
			return err
		}
		suitable := slices.DeleteFunc(slices.Clone(s.names), func(n *serviceName) bool { return !chosen(n) || !n.suits(st.kind, stored[n.name]) })
		if len(suitable) == 0 {
			return errors.New("no Service suits it")
		}
		n := suitable[st.pick%len(suitable)]
		err = s.change(ctx, n, stored[n.name], st)
		// No other Service has these ports, but the API server can hold on to one until its own repair, minutes later.
		if apierrors.IsInvalid(err) && strings.Contains(err.Error(), "port is already allocated") {
			n.firstNodePort += 100
		}
		return err
	})
}

func (n *serviceName) suits(k kind, stored *v1.Service) bool {
	if n.current == nil || !n.current.unwanted.IsZero() {
		return false
	}
	// Until a shard has added its finalizer, a new request would choose the owner.
	return k != requestOtherShard || n.choice != byClass && len(stored.Finalizers) > 0
}

func (s *services) change(ctx context.Context, n *serviceName, stored *v1.Service, st step) error {
	spec := n.serviceSpec
	asked := time.Now()
	var err error
	switch st.kind {
	case deleteService, recreateService:
		err = s.client.Delete(ctx, n.name, metav1.DeleteOptions{})
		if err == nil {
			n.current.unwanted, n.due = asked, asked.Add(st.hold)
		}
		return err
	case retypeService:
		spec.clusterIP = true
		err = s.update(ctx, stored, spec)
		if err == nil {
			n.current.unwanted, n.due, n.retyped, n.awaitRelease = asked, asked.Add(st.hold), true, st.pick%3 > 0
		}
		return err
	case requestOtherShard:
		spec.placement = placement{map[string]string{vsphere: westGreen, westGreen: westBlue, westBlue: vsphere}[n.shard], n.kind, byAnnotation}
		return s.update(ctx, stored, spec)
	case editPorts:
		spec.portSet += 1 + st.pick%(len(portSets)-1)
	case editSourceRanges:
		others := slices.DeleteFunc(slices.Clone(sourceSets), func(set []string) bool { return slices.Equal(set, spec.sources) })
		spec.sources = others[st.pick%len(others)]
	default:
		return fmt.Errorf("%q is no step for a Service", st.kind)
	}
	err = s.update(ctx, stored, spec)
	if err == nil {
		n.serviceSpec, n.current.nodePorts, n.current.sources = spec, spec.nodePorts(), spec.sources
	}
	return err
}

// deleteAll deletes the Services for good.
func (s *services) deleteAll(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.names {
		n.due = time.Time{}
		if n.current.unwanted.IsZero() {
			n.current.unwanted = time.Now()
		}
		err := s.client.Delete(ctx, n.name, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// idle reports whether no Service is still to come back. It needs s.mu.
func (s *services) idle() bool {
	return !slices.ContainsFunc(s.names, func(n *serviceName) bool { return !n.due.IsZero() })
}

// truth returns copies of the periods. It needs s.mu.
func (s *services) truth() []*period {
	var periods []*period
	for _, p := range s.periods {
		periods = append(periods, new(*p))
	}
	return periods
}
