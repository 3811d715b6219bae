package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// trial makes and deletes one Service over and over, beside a neighbour that
// shares the Nodes' security group and whatever else it can.
type trial struct {
	*balancerCloud
	service *v1.Service
	// without and with are the account before and after an undisturbed create.
	without, with moto.Snapshot
	// creation and deletion are the calls that it takes when undisturbed.
	creation, deletion []cloudCall
}

// cloudCall is the call of an operation that follows skip others of it.
type cloudCall struct {
	operation string
	skip      int
}

func TestAFailureAtEachCloudCallConvergesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for kind, annotations := range map[string]func(belongings) settings{
		"Classic": func(b belongings) settings {
			return settings{
				"extra-security-groups": b.extraGroup, "proxy-protocol": "*", "connection-idle-timeout": "120",
				"ssl-cert": b.certificate, "ssl-negotiation-policy": "ELBSecurityPolicy-TLS-1-2-2017-01",
			}
		},
		"NLB": func(belongings) settings {
			return settings{"type": "nlb", "cross-zone-load-balancing-enabled": "true", "target-group-attributes": "proxy_protocol_v2.enabled=true"}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			account := newWorld(t).addBalancing("aws", "NLBSecurityGroupMode = Managed")
			r := newTrial(account, annotations(account.newBelongings()))
			for i := 0; i < max(len(r.creation), len(r.deletion)) && !t.Failed(); i++ {
				r.refuse(r.creation[i%len(r.creation)], r.deletion[i%len(r.deletion)])
			}
			for _, call := range r.creation {
				if !strings.HasPrefix(call.operation, "Describe") && !t.Failed() {
					r.abandon(call)
				}
			}
		})
	}
}

func newTrial(account *balancerCloud, annotations settings) *trial {
	w, r := account.w, &trial{balancerCloud: account}
	w.start()
	nodes := account.addNodes(2)
	// Instances are cached, so only the first Service is sure to look them up.
	neighbour := r.createDespite(newService("neighbour", 30010, annotations), cloudCall{operation: "DescribeInstances"})
	account.awaitTargets(neighbour, nodes...)
	r.without = account.snapshot()

	r.service = newService("subject", 30020, annotations, withLocalTraffic, withSourceRanges("0.0.0.0/0", "10.1.0.0/16"))
	r.Proxy.ResetCalls()
	undisturbed := w.serve(r.service)
	r.creation = r.takeCalls()
	account.awaitTargets(undisturbed, nodes...)
	r.with = account.snapshot(undisturbed...)
	w.deleteServices(undisturbed...)
	r.deletion = r.takeCalls()
	r.expectState("after an undisturbed delete", r.without)
	w.t.Logf("create: %v\ndelete: %v", r.creation, r.deletion)
	return r
}

// takeCalls leaves out those that come by the clock: probes, and lookups once a cache has expired.
func (r *trial) takeCalls() (calls []cloudCall) {
	seen := map[string]int{}
	for _, call := range r.Proxy.Calls() {
		if call.Operation != "DescribeInstances" && call.Operation != "GetCallerIdentity" {
			calls = append(calls, cloudCall{call.Operation, seen[call.Operation]})
			seen[call.Operation]++
		}
	}
	r.Proxy.ResetCalls()
	return calls
}

// inject applies the fault to one call. The function that it returns waits until that call has come.
func (r *trial) inject(call cloudCall, fault faultproxy.Fault) (await func()) {
	rule := r.Proxy.Add(faultproxy.Rule{Operation: call.operation, Skip: call.skip, Count: 1, Fault: fault})
	return func() {
		r.w.awaitCount(fmt.Sprintf("failures of %v", call), 1, rule.Hits)
	}
}

// createDespite returns the Service once it is served, though a call was refused.
func (r *trial) createDespite(service *v1.Service, call cloudCall) []*v1.Service {
	awaitFailure := r.inject(call, moto.Failure())
	services := r.w.createServices(service)
	awaitFailure()
	r.w.awaitServiceEvents(services, reasonSyncFailed, reasonEnsured)
	if r.w.serviceHasEvent(services[0], reasonEnsured) != nil {
		r.w.touch(services...)
		r.w.awaitServiceEvents(services, reasonEnsured)
	}
	return r.w.awaitServed(services...)
}

// refuse fails one call of a create, and then one of a delete.
func (r *trial) refuse(inCreate, inDelete cloudCall) {
	w := r.w
	services := r.createDespite(r.service, inCreate)
	r.expectState(fmt.Sprintf("after %v of create failed", inCreate), r.with, services...)

	awaitFailure := r.inject(inDelete, moto.Failure())
	w.must(w.services().Delete(w.t.Context(), r.service.Name, metav1.DeleteOptions{}))
	awaitFailure()
	w.touch(services...)
	w.eventually("the Service is gone", func(context.Context) error { return w.serviceIsGone(services[0]) })
	r.expectState(fmt.Sprintf("after %v of delete failed", inDelete), r.without)
}

// abandon lets a write take effect but look failed, and deletes the Service while it is half built.
func (r *trial) abandon(write cloudCall) {
	awaitFailure := r.inject(write, func(exchange faultproxy.Exchange) (*http.Response, error) {
		if response, err := exchange.Forward(exchange.Request); err == nil {
			_ = response.Body.Close()
		}
		return moto.Failure()(exchange)
	})
	services := r.w.createServices(r.service)
	awaitFailure()
	r.w.deleteServices(services...)
	r.expectState(fmt.Sprintf("after a create was abandoned at %v", write), r.without)
}
