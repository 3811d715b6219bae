// Package model turns a Service into the load balancer that it asks for. It is
// pure. Its names and defaults are stored in live accounts, and equal those of
// the stock CCM: a change to one replaces resources that carry traffic.
package model

import "slices"

// Kind is a kind of load balancer.
type Kind string

// The kinds.
const (
	Classic Kind = "Classic"
	Network Kind = "Network"
)

// Protocols of listeners, targets and health checks.
const (
	TCP   = "TCP"
	UDP   = "UDP"
	TLS   = "TLS"
	SSL   = "SSL"
	HTTP  = "HTTP"
	HTTPS = "HTTPS"
)

const (
	// TrafficPort stands for each target group's own port in a health check.
	TrafficPort = "traffic-port"
	// Anywhere is the default source range.
	Anywhere = "0.0.0.0/0"
	// AnywhereIPv6 is its counterpart on a dual-stack load balancer.
	AnywhereIPv6 = "::/0"
)

// LoadBalancer is what a Service asks for.
type LoadBalancer struct {
	Identity

	// Valid is false if the Service failed validation. Then only Identity, Kind,
	// NodeLabels, SecurityGroups and SourceRanges can be relied on.
	Valid bool
	// Warnings name the settings that have no effect. The others apply.
	Warnings []error
	// Unenforceable is set if the Service restricts access in a way that cannot be honoured.
	Unenforceable error

	Kind     Kind
	Internal bool

	// Subnets holds IDs and names, and is empty for discovery.
	Subnets                []string
	ElasticIPs, PrivateIPs []string

	ExtraTags  map[string]string
	NodeLabels map[string]string
	// BadNodeLabels is true if NodeLabels are no valid labels, and so select nothing.
	BadNodeLabels bool

	SecurityGroups SecurityGroups
	// SourceRanges are sorted IPv4 CIDRs, and empty if they cannot be read.
	SourceRanges []string
	// IPv6Ranges matter only to a dual-stack load balancer, which another CCM made.
	IPv6Ranges []string
	// RangesNeedGroups is true if only the load balancer's groups can enforce SourceRanges.
	RangesNeedGroups bool
	// OpenPorts are the ports that its own security group opens.
	OpenPorts []int32
	// UDP is true if the ports are UDP. A Service has one protocol.
	UDP bool

	Listeners     []Listener
	TLSPolicy     string
	ProxyProtocol bool
	Health        HealthCheck
	Attributes    Attributes

	TargetGroupAttributes map[string]string
}

// SecurityGroups says which groups to attach.
type SecurityGroups struct {
	// Managed is false if the attached groups and their rules are left as they are.
	Managed bool
	// Given replaces the load balancer's own group, and Extra comes on top of either.
	Given, Extra []string
	// SourceOfNodeRules is true if the Nodes admit a Network load balancer by its first
	// given group, where they would otherwise admit every address.
	SourceOfNodeRules bool
}

// Names reports whether the Service or the configuration names a group.
func (s SecurityGroups) Names(id string) bool {
	return slices.Contains(s.Given, id) || slices.Contains(s.Extra, id)
}

// Listener forwards one port to a node port.
type Listener struct {
	Port, NodePort         int32
	Protocol, NodeProtocol string
	Certificate            string
}

// HealthCheck has no Timeout on a Network load balancer, and no TrafficPort on a Classic one.
type HealthCheck struct {
	Protocol, Port, Path                  string
	Interval, Timeout, Healthy, Unhealthy int32
}

// Attributes are a load balancer's settings.
type Attributes struct {
	CrossZone bool

	Log                  bool
	LogBucket, LogPrefix string
	LogInterval          int32

	Draining        bool
	DrainingTimeout int32
	IdleTimeout     int32
}

// Selects reports whether a Node with these labels may be a target.
func (lb *LoadBalancer) Selects(labels map[string]string) bool {
	for name, want := range lb.NodeLabels {
		got, set := labels[name]
		if !set || want != "" && got != want {
			return false
		}
	}
	return true
}
