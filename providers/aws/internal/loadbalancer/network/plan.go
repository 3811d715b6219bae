package network

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/firewall"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

// group is a target group.
type group struct {
	name, arn   string
	spec        model.TargetGroupSpec
	health      model.HealthCheck
	ofInstances bool
	attached    bool
	members     []types.TargetDescription

	// isNew is true if this sync creates it.
	isNew bool
}

func (g *group) String() string { return "target group " + g.name }

func (g *group) healthPort() int32 { return model.HealthPort(g.health.Port, g.spec.NodePort) }

func healthPorts(groups []*group) []int32 {
	var ports []int32
	for _, g := range groups {
		ports = append(ports, g.healthPort())
	}
	return ports
}

type listener struct {
	arn, groupARN                 string
	port                          int32
	protocol, certificate, policy string
}

// port is one wanted listener, with the existing listener on its port, if any.
type port struct {
	want    model.Listener
	current *listener
	group   *group
}

type plan struct {
	ports          []port
	staleListeners []listener
	staleGroups    []*group

	// existing are the Service's target groups, and present their instances.
	existing []*group
	present  sets.Set[string]
}

// listening returns the ports that have a listener now.
func (p plan) listening() []int32 {
	var ports []int32
	for _, port := range p.ports {
		if port.current != nil {
			ports = append(ports, port.current.port)
		}
	}
	for _, l := range p.staleListeners {
		ports = append(ports, l.port)
	}
	return ports
}

// planPorts matches the wanted listeners with the existing listeners and target
// groups. It matches groups by spec before name, since earlier releases of the stock
// CCM named them differently.
func planPorts(want *model.LoadBalancer, clusterID string, listeners []listener, groups []*group) plan {
	p := plan{existing: groups, staleListeners: slices.Clone(listeners), staleGroups: slices.Clone(groups)}
	for _, l := range want.Listeners {
		next := port{want: l}
		if i := slices.IndexFunc(p.staleListeners, func(have listener) bool { return have.port == l.Port }); i >= 0 {
			next.current = new(p.staleListeners[i])
			p.staleListeners = slices.Delete(p.staleListeners, i, i+1)
		}

		spec := want.TargetGroupSpec(l)
		name := want.TargetGroupName(clusterID, l.Port, spec)
		fits := func(g *group) bool { return g.attached && g.ofInstances && g.spec == spec }
		next.group = &group{name: name, spec: spec, health: want.Health, ofInstances: true, isNew: true}
		for _, matches := range []func(*group) bool{
			func(g *group) bool { return fits(g) && next.current != nil && next.current.groupARN == g.arn },
			fits,
			func(g *group) bool { return g.name == name },
		} {
			if i := slices.IndexFunc(p.staleGroups, matches); i >= 0 {
				next.group = p.staleGroups[i]
				p.staleGroups = slices.Delete(p.staleGroups, i, i+1)
				break
			}
		}
		p.ports = append(p.ports, next)
	}
	return p
}

type listenerAction int

const (
	keepListener listenerAction = iota
	createListener
	modifyListener
	replaceListener
)

// action says how to reconcile a listener. A change between TCP and TLS is made in
// place. One to or from UDP replaces the listener, because it needs another target
// group. An empty policy leaves the existing one.
func (p port) action(policy string) listenerAction {
	have, want := p.current, p.want
	overTCP := func(protocol string) bool { return protocol == model.TCP || protocol == model.TLS }
	switch {
	case have == nil:
		return createListener
	case have.protocol != want.Protocol && (!overTCP(have.protocol) || !overTCP(want.Protocol)):
		return replaceListener
	case have.protocol != want.Protocol || p.group.isNew || have.groupARN != p.group.arn:
		return modifyListener
	case want.Protocol == model.TLS && (have.certificate != want.Certificate || policy != "" && have.policy != policy):
		return modifyListener
	}
	return keepListener
}

func wantedTraffic(want *model.LoadBalancer, subnetCIDRs []string) *firewall.Traffic {
	traffic := &firewall.Traffic{UDP: want.UDP, SubnetCIDRs: subnetCIDRs}
	for _, l := range want.Listeners {
		traffic.NodePorts = append(traffic.NodePorts, l.NodePort)
		traffic.HealthPorts = append(traffic.HealthPorts, model.HealthPort(want.Health.Port, l.NodePort))
	}
	return traffic
}
