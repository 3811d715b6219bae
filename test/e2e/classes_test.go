package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const defaultBalancerLease = "multiccm.default-load-balancer"

// addMetalLBService creates a Service without a class, and gives it an address as MetalLB does.
func (w *world) addMetalLBService() *v1.Service {
	w.t.Helper()
	service := w.createServices(newService("metallb", 30900, nil))[0]
	w.patchService(service.Name, `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.10"}]}}}`, "status")
	return service
}

func (w *world) expectOwner(service *v1.Service, finalizer, shard string) {
	w.t.Helper()
	got := slices.Clone(service.Finalizers)
	if record := meta.FindStatusCondition(service.Status.Conditions, ownerCondition); record != nil {
		got = append(got, record.Message)
	}
	if diff := cmp.Diff([]string{finalizer, shard}, got); diff != "" || service.Annotations[shardLabel] != "" {
		w.t.Errorf("Service %s has the annotations %v, and these finalizers and owner (-want +got):\n%s", service.Name, service.Annotations, diff)
	}
}

// expectNoWritesFor checks that no call has tried to make or change the Services' load balancers.
func (c *balancerCloud) expectNoWritesFor(services ...*v1.Service) {
	c.w.t.Helper()
	for _, call := range c.Writes() {
		if slices.ContainsFunc(services, func(s *v1.Service) bool { return containsAll(string(call.Body), balancerName(s)) }) {
			c.w.t.Errorf("shard %s made an unwanted call: %v", c.shard, call.Form)
		}
	}
}

func TestTwoAWSShardsEachServeTheirOwnClass(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	accounts := []*balancerCloud{w.addBalancing("aws-east"), w.addBalancing("aws-west")}
	others := append(w.createServices(
		newService("other-class", 30910, nil, withClass("example.com/other")),
		newService("absent-shard", 30920, nil, withClass("multiccm.io/aws-north")),
		newService("classless", 30930, nil),
	), w.addMetalLBService())
	replica := w.start()

	var nodes [2][]string
	var served [2][]*v1.Service
	for i, account := range accounts {
		nodes[i] = account.addNodes(2)
	}
	for i, account := range accounts {
		class, port := withClass("multiccm.io/"+account.shard), int32(30010+100*i)
		served[i] = w.serve(
			newService(account.shard+"-classic", port, nil, class),
			newService(account.shard+"-network", port+10, settings{"type": "nlb"}, class))
		account.awaitTargets(served[i], nodes[i]...)
		for _, service := range served[i] {
			w.expectOwner(service, "multiccm.io/lb-"+account.shard, account.shard)
		}
	}

	west := accounts[1].snapshot()
	w.deleteServices(served[0]...)
	accounts[1].expectState("after the other shard's Services were deleted", west)
	for i, account := range accounts {
		account.expectNoWritesFor(slices.Concat(others, served[1-i])...)
	}
	w.expectServicesUntouched(replica, others...)
	leases := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
	if _, err := leases.Get(t.Context(), defaultBalancerLease, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("with two shards and no flag, reading Lease %s gave %v, want NotFound", defaultBalancerLease, err)
	}
}

func (w *world) awaitDefaultBalancer(want string) {
	w.t.Helper()
	w.eventually("the default load balancer is "+want, func(ctx context.Context) error {
		lease, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, defaultBalancerLease, metav1.GetOptions{})
		if err == nil && lease.Annotations[shardLabel] != want {
			err = fmt.Errorf("it is %q", lease.Annotations[shardLabel])
		}
		return err
	})
}

func TestTheDefaultLoadBalancerIsRecordedAndOnlyTheFlagReplacesIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	east := w.addBalancing("aws-east")

	t.Log("A shard that is the only one records itself. The record outlasts the arrival of MetalLB.")
	replica := w.start()
	w.awaitDefaultBalancer("aws-east")
	w.must(replica.Stop())
	metalLB := w.addMetalLBService()
	replica = w.start()
	eastNodes := east.addNodes(1)
	first := w.serve(newService("first", 30010, nil))[0]
	w.expectOwner(first, stockFinalizer, "aws-east")

	t.Log("The record outlasts the arrival of a second shard.")
	west := w.addBalancing("aws-west")
	replica = w.restart(replica)
	westNodes := west.addNodes(1)
	second := w.serve(newService("second", 30020, nil))[0]
	w.expectOwner(second, stockFinalizer, "aws-east")

	t.Log("The flag moves new Services, and leaves the old ones where they are.")
	replica = w.restart(replica, "--default-load-balancer=aws-west")
	w.awaitDefaultBalancer("aws-west")
	third := w.serve(newService("third", 30030, nil))[0]
	w.expectOwner(third, stockFinalizer, "aws-west")
	west.awaitTargets([]*v1.Service{third}, westNodes...)
	east.awaitTargets([]*v1.Service{first, second}, append(eastNodes, east.addNodes(1)...)...)

	t.Log("With none, only a class gets a load balancer.")
	replica = w.restart(replica, "--default-load-balancer=none")
	w.awaitDefaultBalancer("none")
	unserved := w.createServices(newService("unserved", 30040, nil))[0]
	w.serve(newService("control", 30050, nil, withClass("multiccm.io/aws-west")))
	w.deleteServices(first, third)

	w.expectServicesUntouched(replica, metalLB, unserved)
	east.expectNoWritesFor(metalLB, unserved, third)
	west.expectNoWritesFor(metalLB, unserved, first, second)
}

func TestASoleShardDoesNotMakeItselfTheDefaultBesideMetalLB(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	metalLB := w.addMetalLBService()
	replica := w.start()
	w.awaitEvent("Lease", "multiccm-aws", "NotDefaultLoadBalancer", "default/metallb", "--default-load-balancer")

	account.addNodes(1)
	next := w.createServices(newService("next", 30010, nil))[0]
	w.serve(newService("control", 30020, nil, withClass("multiccm.io/aws")))
	w.expectServicesUntouched(replica, metalLB, next)
	account.expectNoWritesFor(metalLB, next)
}

func TestTypesOfTheLoadBalancerControllerAreLeftToIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	replica := w.start()
	account.addNodes(1)
	w.awaitDefaultBalancer("aws")

	left := w.createServices(
		newService("external", 30100, settings{"type": "external"}),
		newService("nlb-ip", 30110, settings{"type": "nlb-ip"}))
	w.serve(newService("control", 30010, nil))
	w.deleteServices(left...)

	w.expectServicesUntouched(replica, left...)
	for _, service := range left {
		if count := account.callsAbout(service); count > 0 {
			t.Errorf("Service %s cost %d cloud calls", service.Name, count)
		}
	}
}

func TestALoadBalancerGoesWithItsServiceAfterAChangeToAnotherController(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	w.start()
	account.addNodes(1)
	before := account.snapshot()

	services := w.serve(bothKinds()...)
	for _, service := range services {
		w.annotateService(service.Name, annotationPrefix+"type", "external")
	}
	w.deleteServices(services...)
	account.expectState("after the deletion", before)
}
