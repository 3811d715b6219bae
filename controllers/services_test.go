package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// balancers keeps, by the UID of its Service, a description of each load balancer's targets.
type balancers struct {
	providers.Backend

	mu       sync.Mutex
	targets  map[types.UID]string
	calls    []string
	failures []error // for the next calls of Ensure
	lack     error   // what every load balancer that is up still lacks
}

func (b *balancers) LoadBalancers() (providers.LoadBalancers, bool) { return b, true }

func (b *balancers) Validate(s *v1.Service) error {
	if s.Annotations["invalid"] != "" {
		return errors.New("annotation invalid")
	}
	return nil
}

func (b *balancers) enter(call string) (leave func()) {
	b.mu.Lock()
	b.calls = append(b.calls, call)
	return b.mu.Unlock
}

func (b *balancers) Exists(_ context.Context, s *v1.Service) (bool, error) {
	defer b.enter("exists")()
	return b.targets[s.UID] != "", nil
}

func describe(targets providers.Targets) string {
	names := func(targets []providers.Target) (names []string) {
		for _, target := range targets {
			names = append(names, target.Node.Name)
		}
		return names
	}
	return fmt.Sprint(names(targets.Owned), names(targets.Undecided))
}

func (b *balancers) Ensure(_ context.Context, s *v1.Service, targets providers.Targets, apply providers.Apply) (*v1.LoadBalancerStatus, error) {
	defer b.enter("ensure")()
	if len(s.Finalizers) == 0 {
		return nil, errors.New("called before the finalizer was on")
	}
	if len(b.failures) > 0 {
		err := b.failures[0]
		b.failures = b.failures[1:]
		return nil, err
	}
	return &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{IP: "192.0.2.1"}}}, errors.Join(b.set(s, describe(targets), apply), b.lack)
}

func (b *balancers) UpdateTargets(_ context.Context, s *v1.Service, targets providers.Targets, apply providers.Apply) error {
	defer b.enter("update")()
	if b.targets[s.UID] == "" {
		return nil
	}
	return b.set(s, describe(targets), apply)
}

func (b *balancers) Delete(_ context.Context, s *v1.Service, apply providers.Apply) error {
	defer b.enter("delete")()
	return b.set(s, "", apply)
}

func (b *balancers) set(s *v1.Service, targets string, apply providers.Apply) error {
	if b.targets[s.UID] == targets {
		return nil
	}
	return apply("set targets", func() error {
		b.targets[s.UID] = targets
		return nil
	})
}

type serviceFixture struct {
	*fixture
	balancers *balancers
}

func newServiceFixture(t *testing.T) *serviceFixture {
	r := &serviceFixture{fixture: newFixture(t)}
	r.balancers = &balancers{Backend: r.config.Backend, targets: map[types.UID]string{}}
	r.config.Backend, r.config.Service, r.config.ServiceWorkers, r.config.ServiceResync = r.balancers, true, 2, time.Hour
	r.config.IsDefault = func() bool { return true }
	return r
}

func (r *serviceFixture) create() types.UID {
	created, err := r.cluster.Client.CoreV1().Services("default").Create(r.Context(), &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	r.must(err)
	return created.UID
}

func (r *serviceFixture) patch(patch string) {
	_, err := r.cluster.Client.CoreV1().Services("default").Patch(r.Context(), "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	r.must(err)
}

// awaitService passes nil for a Service that does not exist.
func (r *serviceFixture) awaitService(holds func(*v1.Service) bool) {
	r.Helper()
	cluster.Eventually(r, "the Service", func(ctx context.Context) error {
		s, err := r.cluster.Client.CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			s, err = nil, nil
		}
		if err == nil && !holds(s) {
			err = fmt.Errorf("it is %+v", s)
		}
		return err
	})
}

func hasAddress(s *v1.Service) bool { return len(s.Status.LoadBalancer.Ingress) == 1 }

func (r *serviceFixture) awaitTargets(uid types.UID, want string) (calls []string) {
	r.Helper()
	cluster.Eventually(r, "targets "+want, func(context.Context) error {
		r.balancers.mu.Lock()
		defer r.balancers.mu.Unlock()
		if calls = slices.Clone(r.balancers.calls); r.balancers.targets[uid] != want {
			return fmt.Errorf("got %q after %v", r.balancers.targets[uid], calls)
		}
		return nil
	})
	return calls
}

func TestTargetsAreOwnNodesAndUndecidedOnesAreToldApart(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	r.join("a", "b", "c")
	r.register(cluster.NodeSpec{Name: "foreign", ProviderID: "sea://1"})
	r.register(cluster.NodeSpec{Name: "unseen", ProviderID: "sky://unseen"})
	uid := r.create()
	r.awaitTargets(uid, "[a b c] [unseen]")

	r.must(r.cluster.SetReady(t.Context(), "a", false))
	for name, value := range map[string]string{"b": "", "c": "false"} {
		patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, v1.LabelNodeExcludeBalancers, value)
		_, err := r.cluster.Client.CoreV1().Nodes().Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		r.must(err)
	}
	calls := r.awaitTargets(uid, "[a c] [unseen]")
	if ensures := slices.DeleteFunc(calls, func(call string) bool { return call != "ensure" }); len(ensures) != 1 {
		t.Errorf("our own writes and the Nodes' changes caused %d ensures", len(ensures))
	}
}

func TestTargetsFollowTheNodesWhileAServiceIsInvalid(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	r.patch(`{"metadata":{"annotations":{"invalid":"yes"}}}`)
	r.join("a")
	r.awaitTargets(uid, "[a] []")
}

func TestAChangeOfTypeCleansUpAndLeavesNoTrace(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.failures = []error{cloudapi.NewRetryError("provisioning", time.Millisecond)}
	r.start()
	uid := r.create()
	r.awaitService(hasAddress)
	r.patch(`{"spec":{"type":"NodePort"}}`)
	r.awaitService(func(s *v1.Service) bool { return len(s.Finalizers)+len(s.Annotations) == 0 })
	r.awaitTargets(uid, "")
}

func TestALoadBalancerGoesEvenIfItsFinalizerWasRemoved(t *testing.T) {
	r := newServiceFixture(t)
	r.start()
	old := r.create()
	r.awaitService(hasAddress)

	// The backend is held still, so that the controller sees the successor before it can clean up.
	leave := r.balancers.enter("hold")
	r.must(r.cluster.Client.CoreV1().Services("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	r.patch(`{"metadata":{"finalizers":null}}`)
	r.awaitService(func(s *v1.Service) bool { return s == nil })
	successor := r.create()
	leave()
	r.awaitTargets(successor, "[] []")
	r.awaitTargets(old, "")
}

func TestALoadBalancerThatIsUpGetsItsAddressThoughAPartFailed(t *testing.T) {
	r := newServiceFixture(t)
	r.balancers.lack = errors.New("one instance was refused")
	r.start()
	r.create()
	r.awaitService(hasAddress)
}
