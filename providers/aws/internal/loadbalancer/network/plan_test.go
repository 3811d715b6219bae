package network

import (
	"testing"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

func TestPlanPorts(t *testing.T) {
	wanted := model.Listener{Port: 443, NodePort: 30443, Protocol: model.TLS, NodeProtocol: model.TCP, Certificate: "a"}
	want := &model.LoadBalancer{Listeners: []model.Listener{wanted}, Health: model.HealthCheck{Protocol: model.TCP, Interval: 30}}
	name := want.TargetGroupName("demo", 443, want.TargetGroupSpec(wanted))

	for _, test := range []struct {
		name   string
		edit   func(*listener, *group)
		action listenerAction
		isNew  bool
	}{
		{"a group of another name, and an unnamed policy", func(*listener, *group) {}, keepListener, false},
		{"another threshold", func(_ *listener, g *group) { g.health.Healthy = 5 }, keepListener, false},
		{"another certificate", func(l *listener, _ *group) { l.certificate = "b" }, modifyListener, false},
		{"from TCP", func(l *listener, _ *group) { l.protocol = model.TCP }, modifyListener, false},
		{"from UDP", func(l *listener, g *group) { l.protocol, g.spec.Protocol = model.UDP, model.UDP }, replaceListener, true},
		{"another port with the same node port", func(l *listener, _ *group) { l.port = 8443 }, createListener, false},
		{"another node port", func(_ *listener, g *group) { g.spec.NodePort++ }, modifyListener, true},
		{"another interval", func(_ *listener, g *group) { g.spec.HealthInterval = 10 }, modifyListener, true},
		{"another health protocol", func(_ *listener, g *group) { g.spec.HealthProtocol = model.HTTP }, modifyListener, true},
		{"a group of IP addresses", func(_ *listener, g *group) { g.ofInstances = false }, modifyListener, true},
		{"an edited group with the wanted name", func(_ *listener, g *group) { g.name, g.spec.HealthInterval = name, 10 }, keepListener, false},
		{"a group made by an interrupted sync", func(l *listener, g *group) { g.name, g.attached, l.groupARN = name, false, "old" }, modifyListener, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			l := listener{port: 443, protocol: model.TLS, certificate: "a", policy: "default", groupARN: "arn"}
			g := &group{name: "earlier", arn: "arn", spec: want.TargetGroupSpec(wanted), attached: true, ofInstances: true}
			test.edit(&l, g)
			p := planPorts(want, "demo", []listener{l}, []*group{g})
			port := p.ports[0]
			if action := port.action(""); action != test.action || port.group.isNew != test.isNew {
				t.Errorf("action is %d with a fresh group %v, want %d and %v", action, port.group.isNew, test.action, test.isNew)
			}
			if (len(p.staleGroups) == 1) != test.isNew || (len(p.staleListeners) == 1) != (test.action == createListener) {
				t.Errorf("stale are %v and %v", p.staleGroups, p.staleListeners)
			}
		})
	}
}
