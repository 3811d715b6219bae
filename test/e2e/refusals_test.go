package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// awaitRefusal waits for a Warning about the Service that has all the texts.
func (w *world) awaitRefusal(service string, texts ...string) {
	w.t.Helper()
	w.awaitEvent("Service", service, reasonSyncFailed, texts...)
	events, err := w.Events(w.t.Context(), "Service", service)
	w.must(err)
	for _, event := range events {
		if event.Reason == reasonSyncFailed && event.Type != v1.EventTypeWarning {
			w.t.Errorf("the refusal of Service %s is of type %s", service, event.Type)
		}
	}
}

func TestAnInvalidNewServiceIsRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	replica := w.start()
	nodes := account.addNodes(1)

	sticky := func(spec *v1.ServiceSpec) { spec.SessionAffinity = v1.ServiceAffinityClientIP }
	fixed := func(spec *v1.ServiceSpec) { spec.LoadBalancerIP = "192.0.2.7" }
	refusals := []struct {
		service *v1.Service
		// texts are the key at fault, and what is allowed.
		texts []string
	}{
		{newService("proxy", 30100, settings{"proxy-protocol": "80"}), []string{annotationPrefix + "proxy-protocol", "*"}},
		{newService("idle", 30110, settings{"connection-idle-timeout": "1m"}), []string{annotationPrefix + "connection-idle-timeout", "1 to 4000"}},
		{
			newService("zones", 30120, settings{"type": "nlb", "cross-zone-load-balancing-enabled": "yes"}),
			[]string{annotationPrefix + "cross-zone-load-balancing-enabled", "true", "false"},
		},
		{
			newService("probe", 30130, settings{"type": "nlb", "healthcheck-protocol": "icmp"}),
			[]string{annotationPrefix + "healthcheck-protocol", "TCP", "HTTP", "HTTPS"},
		},
		{
			newService("attributes", 30140, settings{"type": "nlb", "target-group-attributes": "proxy_protocol_v2.enabled=yes"}),
			[]string{annotationPrefix + "target-group-attributes", "preserve_client_ip.enabled", "proxy_protocol_v2.enabled"},
		},
		{
			newService("two-faults", 30150, settings{"proxy-protocol": "80", "healthcheck-interval": "often"}),
			[]string{annotationPrefix + "proxy-protocol", annotationPrefix + "healthcheck-interval"},
		},
		{newService("sticky", 30160, nil, sticky), []string{"sessionAffinity", "None"}},
		{newService("fixed-address", 30170, nil, fixed), []string{"loadBalancerIP"}},
		{newService("classic-udp", 30180, nil, withUDP), []string{"UDP", "TCP"}},
	}
	var services []*v1.Service
	for _, refusal := range refusals {
		services = append(services, w.createServices(refusal.service)...)
	}
	for _, refusal := range refusals {
		w.awaitRefusal(refusal.service.Name, refusal.texts...)
	}
	w.deleteServices(services[1:]...)
	account.expectNoWrites("for invalid Services")
	for _, write := range w.AuditForTest(t, cluster.AuditQuery{User: replica.User, Resource: "services"}) {
		t.Errorf("unwanted write: %v", write)
	}

	w.annotateService("proxy", annotationPrefix+"proxy-protocol", "*")
	account.awaitTargets(w.awaitServed(services[0]), nodes...)
}

func TestALiveServiceThatTurnsInvalidKeepsServingAndFollowsTheNodes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account := w.addBalancing("aws")
	empty := account.snapshot()
	replica := w.start()
	old := account.addNodes(1)[0]
	services := w.serve(bothKinds()...)
	account.awaitTargets(services, old)
	account.Proxy.ResetCalls()

	const key = annotationPrefix + "cross-zone-load-balancing-enabled"
	for _, service := range services {
		// The new port is valid, and must wait with the rest.
		w.patchService(service.Name, `{"metadata":{"annotations":{"`+key+`":"yes"}},"spec":{"ports":[{"name":"web","port":81}]}}`)
		w.awaitRefusal(service.Name, key, "true", "false")
	}
	account.expectNoWrites("for invalid Services")

	added := account.addNodes(1)[0]
	account.awaitTargets(services, old, added)
	// A new term has never seen the Services valid.
	w.restart(replica)
	w.setExclusion(old, "true")
	account.awaitTargets(services, added)
	for _, call := range account.Writes() {
		if !strings.HasPrefix(call.Operation, "Register") && !strings.HasPrefix(call.Operation, "Deregister") {
			t.Errorf("a call that does more than follow the Nodes: %v", call.Form)
		}
	}
	for i, service := range w.awaitServed(services...) {
		if diff := cmp.Diff(services[i].Status, service.Status); diff != "" {
			t.Errorf("the status of Service %s (-valid +invalid):\n%s", service.Name, diff)
		}
	}

	w.deleteServices(services...)
	account.expectState("after the invalid Services were deleted", empty)
}
