package chaos

import (
	"fmt"
	"slices"
	"time"
)

// objectKind is a kind of resource that the product makes in a cloud.
type objectKind string

const (
	classicBalancer objectKind = "Classic load balancer"
	networkBalancer objectKind = "NLB"
	targetGroup     objectKind = "target group"
	securityGroup   objectKind = "security group"
	securityRule    objectKind = "security group rule"
	awsRoute        objectKind = "VPC route"

	virtualServer objectKind = "virtual server"
	pool          objectKind = "pool"
	monitor       objectKind = "monitor"
	allocation    objectKind = "IP allocation"
	sourceGroup   objectKind = "group of source ranges"
	lbService     objectKind = "load balancer service"
	nsxRoute      objectKind = "static route"

	// foreignMachine is an instance or a VM of no shard. The product makes none.
	foreignMachine objectKind = "machine"
)

func (k objectKind) isRoute() bool { return k == awsRoute || k == nsxRoute }

// takesTraffic is true for a load balancer itself. NSX-T has one for each port.
func (k objectKind) takesTraffic() bool {
	return k == classicBalancer || k == networkBalancer || k == virtualServer
}

// object is a resource as its cloud shows it.
type object struct {
	kind objectKind
	// id is unique within the kind.
	id string
	// handle is how a request names the object, if one can.
	handle string
	// content changes whenever the object does.
	content string

	// service is the name of the Service that the object is for, or of that
	// Service's load balancer in AWS. It is empty for an object that Services share.
	service string
	// port is set if the object is for one port or node port.
	port int32
	// source is the range that a rule admits.
	source string

	// destination and hop are a route's. The hop is an instance ID or an address.
	destination, hop string
}

func (o object) String() string { return string(o.kind) + " " + o.id }

// cloudCall is a replica's write to a cloud, or its listing of routes.
type cloudCall struct {
	replica, shard, operation string
	// names holds whatever the request refers to: IDs, paths, addresses and ranges.
	names       []string
	listsRoutes bool
	// class is set for a write.
	class writeClass

	// sent is when the call arrived, and ended when its caller got an answer or gave up.
	sent, ended time.Time
	answered    bool
	// The cloud acted between reached and applied, which are zero if it never did.
	reached, applied time.Time

	// These are the difference between the cloud's state before and after.
	created, changed, deleted []object
}

func (c *cloudCall) String() string {
	return fmt.Sprintf("%s %s for %s: %s", clock(c.sent), c.replica, c.shard, c.operation)
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

// effectsOf returns the writes that reached a cloud, in the order in which they took effect.
func effectsOf(calls []*cloudCall) []*cloudCall {
	effects := slices.DeleteFunc(slices.Clone(calls), func(c *cloudCall) bool { return c.applied.IsZero() })
	slices.SortStableFunc(effects, func(a, b *cloudCall) int { return a.applied.Compare(b.applied) })
	return effects
}

// period is the time for which one Service had a claim to a load balancer. A
// Service that changes its type back and forth may have several.
type period struct {
	name string
	// awsName is the name that AWS's conventions derive from the Service's UID.
	awsName string
	owner   string
	kind    objectKind

	// began and unwanted are taken before the API server is told. released is
	// when the Service was first seen gone, or with another type and no finalizer.
	began, unwanted, released time.Time

	// nodePorts, by port, and sources are what the Service asked for last.
	nodePorts map[int32]int32
	sources   []string
}

func (p *period) String() string {
	return fmt.Sprintf("Service %s (%s, of shard %s, since %s)", p.name, p.awsName, p.owner, clock(p.began))
}

// has reports whether an object is named or tagged for the Service.
func (p *period) has(o object) bool {
	return o.service != "" && (o.service == p.name || o.service == p.awsName)
}

// covers reports whether the period lasted at a moment.
func (p *period) covers(t time.Time) bool {
	return !t.Before(p.began) && (p.released.IsZero() || t.Before(p.released))
}

// loadBalancer is how a cloud passes on one Service's traffic.
type loadBalancer struct {
	kind objectKind
	// service is as in object.
	service   string
	listeners []listener
}

// listener is one port of a loadBalancer.
type listener struct {
	address        string
	port, nodePort int32
	// sources are the ranges that get through to a Node. Both lists are sorted.
	sources, targets []string
}
