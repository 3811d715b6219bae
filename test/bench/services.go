package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// spareMachines have no Node at first. One joins in each round.
const spareMachines = 10

// serviceCounts says how many Services have no annotation, and how many ask for an NLB.
type serviceCounts struct{ plain, nlb int }

// serve gives a cluster Services. It then has rounds of one Node that joins, of changes
// that concern no load balancer, and of restarts.
//
// A new process looks for orphans and resyncs at growing intervals, and a count cannot tell
// those calls from the others. So the restarts come last, and the other two have nearly
// twice the rounds, of which those calls then reach too few to move the median.
func serve(nodes int, counts serviceCounts) playFunc {
	return func(b *bench, ctx context.Context, t *trial) error {
		if _, err := t.join(ctx, t.fleet.nodes[:nodes]); err != nil {
			return err
		}
		services, err := t.createServices(ctx, counts)
		if err != nil {
			return err
		}
		joining := t.fleet.nodes[nodes:][:min(2*b.rounds-1, spareMachines)]
		for i := range joining {
			err := b.countCalls(ctx, t, joinWithServices, len(services), func() error {
				_, err := t.join(ctx, joining[i:i+1])
				return err
			})
			if err != nil {
				return err
			}
			if err := t.checkPools(ctx, services, nodes+i+1); err != nil {
				return err
			}
		}
		// The stock CCM keeps its Lease when it stops, so its restart would be mostly a wait.
		if !t.who.isMulticcm() {
			return nil
		}
		for _, node := range joining {
			if err := b.countCalls(ctx, t, unrelatedChanges, len(services), func() error { return t.changeOthers(ctx, node.Name) }); err != nil {
				return err
			}
		}
		for range b.rounds {
			if err := b.restart(ctx, t, len(services)); err != nil {
				return err
			}
		}
		return t.checkPools(ctx, services, nodes+len(joining))
	}
}

func (b *bench) restart(ctx context.Context, t *trial, services int) error {
	if err := t.ccm.Stop(); err != nil {
		return err
	}
	return b.countCalls(ctx, t, restart, services, func() (err error) {
		t.ccm, err = t.startReplica(ctx)
		return err
	})
}

// countCalls records the calls that follow an action, and the time until the last of them.
func (b *bench) countCalls(ctx context.Context, t *trial, w workload, count int, action func() error) error {
	lbs := t.balancers
	lbs.throttle(true)
	defer lbs.throttle(false)
	lbs.proxy.ResetCalls()
	lbs.bytesRead.Store(0)
	lbs.throttled.Store(0)
	started := time.Now()
	if err := action(); err != nil {
		return err
	}
	if err := t.settle(ctx, t.ccm); err != nil {
		return err
	}
	calls := lbs.proxy.Calls()
	var elapsed time.Duration
	for _, call := range calls {
		elapsed = max(elapsed, call.Completed.Sub(started))
	}
	b.results.add(t.who, measure{w, count, seconds}, elapsed.Seconds())
	b.results.add(t.who, measure{w, count, cloudCalls}, float64(len(calls)))
	b.results.add(t.who, measure{w, count, throttled}, float64(lbs.throttled.Load()))
	b.results.add(t.who, measure{w, count, bytesRead}, float64(lbs.bytesRead.Load())/1000)
	return b.noteUsage(t, w, count)
}

// createServices returns once all have an address.
func (t *trial) createServices(ctx context.Context, counts serviceCounts) (services []v1.Service, err error) {
	client := t.cluster.Client.CoreV1().Services(metav1.NamespaceDefault)
	for i := range counts.plain + counts.nlb {
		service := &v1.Service{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", Labels: map[string]string{"app": "web"}},
			Spec:       v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, Ports: []v1.ServicePort{{Port: 80}}},
		}
		if i >= counts.plain {
			service.Annotations = map[string]string{"service.beta.kubernetes.io/aws-load-balancer-type": "nlb"}
		}
		if _, err := client.Create(ctx, service, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
	}
	err = wait.PollUntilContextTimeout(ctx, time.Second, patience, false, func(ctx context.Context) (bool, error) {
		list, err := client.List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
		if err != nil {
			return false, err
		}
		services = list.Items
		return !slices.ContainsFunc(services, func(s v1.Service) bool { return len(s.Status.LoadBalancer.Ingress) == 0 }), nil
	})
	return services, errors.Join(err, t.settle(ctx, t.ccm))
}

// changeOthers labels one Node, and registers one of another cloud that has no providerID yet.
func (t *trial) changeOthers(ctx context.Context, unique string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{"example.com/change":%q}}}`, unique)
	if _, err := t.nodes.Patch(ctx, t.fleet.nodes[0].Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	_, err := t.cluster.RegisterNode(ctx, cluster.NodeSpec{Name: "elsewhere-" + unique, Uninitialized: true})
	return err
}

// checkPools makes sure that few calls were not the result of work left undone.
func (t *trial) checkPools(ctx context.Context, services []v1.Service, want int) error {
	for i := range services {
		size, err := t.balancers.poolSize(ctx, &services[i])
		if err == nil && size != want {
			err = fmt.Errorf("it has %d targets, and not %d", size, want)
		}
		if err != nil {
			return fmt.Errorf("the load balancer of Service %s: %w", services[i].Name, err)
		}
	}
	return nil
}
