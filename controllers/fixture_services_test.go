package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multiccm/multiccm/internal/serviceowner"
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

	deleteFailures []error // for the next calls of Delete, after the load balancer has gone

	// inventory is what List returns, of those that have targets.
	inventory   []providers.LoadBalancer
	listFailure error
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
	if serviceowner.Of(s) != "sky" {
		return nil, errors.New("called before the owner was recorded")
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
	err := b.set(s, "", apply)
	if len(b.deleteFailures) > 0 {
		err = b.deleteFailures[0]
		b.deleteFailures = b.deleteFailures[1:]
	}
	return err
}

func (b *balancers) List(context.Context) ([]providers.LoadBalancer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.inventory), func(l providers.LoadBalancer) bool { return b.targets[l.UID] == "" }), b.listFailure
}

// NodeLabels takes the key from the annotation "selects".
func (b *balancers) NodeLabels(s *v1.Service) []string {
	return strings.Fields(s.Annotations["selects"])
}

func (b *balancers) edit(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *balancers) count(call string) (n int) {
	b.edit(func() { n = len(slices.DeleteFunc(slices.Clone(b.calls), func(c string) bool { return c != call })) })
	return n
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
	r.config.ServiceShards = func() ServiceShards { return ServiceShards{Default: "sky"} }
	return r
}

// create makes the Service "web".
func (r *serviceFixture) create() types.UID { return r.createAs(metav1.ObjectMeta{Name: "web"}) }

func (r *serviceFixture) createAs(meta metav1.ObjectMeta) types.UID {
	created, err := r.cluster.Client.CoreV1().Services("default").Create(r.Context(), &v1.Service{
		ObjectMeta: meta,
		Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	r.must(err)
	return created.UID
}

// createAsStock leaves "web" as a stock CCM would have served it.
func (r *serviceFixture) createAsStock(annotations map[string]string) types.UID {
	uid := r.createAs(metav1.ObjectMeta{Name: "web", Annotations: annotations, Finalizers: []string{"service.kubernetes.io/load-balancer-cleanup"}})
	r.patch(`{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.99"}]}}}`, "status")
	return uid
}

func (r *serviceFixture) patch(patch string, subresource ...string) {
	_, err := r.cluster.Client.CoreV1().Services("default").Patch(r.Context(), "web", types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	r.must(err)
}

func (r *serviceFixture) delete() {
	r.must(r.cluster.Client.CoreV1().Services("default").Delete(r.Context(), "web", metav1.DeleteOptions{}))
}

func isGone(s *v1.Service) bool { return s == nil }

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
