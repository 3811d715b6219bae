package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/test/harness/cluster"
)

// callAt is a write by replica a for the shard aws, which takes effect and is answered at once.
func callAt(second int, names ...string) *cloudCall {
	t := at(second)
	return &cloudCall{replica: "a", shard: "aws", class: balancerWrite, names: names, sent: t, reached: t, applied: t, ended: t, answered: true}
}

func listingAt(second int) *cloudCall {
	return &cloudCall{replica: "a", shard: "aws", listsRoutes: true, sent: at(second), ended: at(second), answered: true}
}

func (c *cloudCall) creates(objects ...object) *cloudCall {
	c.created = objects
	return c
}

func (c *cloudCall) deletes(objects ...object) *cloudCall {
	c.deleted = objects
	return c
}

func (c *cloudCall) bySibling() *cloudCall {
	c.replica, c.shard = "b", "sibling"
	return c
}

// landsAt lets the call take effect long after its caller gave up.
func (c *cloudCall) landsAt(second int) *cloudCall {
	c.reached, c.applied, c.answered = at(second), at(second), false
	return c
}

// waitsUntil lets the call take effect while its caller still waits.
func (c *cloudCall) waitsUntil(second int) *cloudCall {
	c.reached, c.applied, c.ended = at(second), at(second), at(second)
	return c
}

func (c *cloudCall) isLost() *cloudCall {
	c.reached, c.applied, c.answered = time.Time{}, time.Time{}, false
	return c
}

func mark(second int, status v1.ConditionStatus) request {
	body := fmt.Sprintf(`{"metadata":{"resourceVersion":"1"},"status":{"conditions":[{"type":"NetworkUnavailable","status":%q}]}}`, status)
	return newRequest(second, "a.1", "patch", "nodes", "routed", body)
}

// twoShards returns a history in which each of two shards has one term, from second 0 to 100.
func twoShards(calls []*cloudCall, requests ...request) history {
	siblingLease := hold(0, "b.1", 98)
	siblingLease.Name = "multiccm-sibling"
	h := history{
		calls: calls, renewDeadline: 100 * time.Second, workers: map[writeClass]int{balancerWrite: 1},
		machines: map[string]machine{
			"routed":  {owner: "aws", state: terminated, died: at(90), hop: "i-1", podCIDR: "10.244.1.0/24"},
			"sibling": {owner: "sibling", state: terminated, died: at(90), hop: "i-2"},
		},
	}
	for _, r := range append([]request{hold(0, "a.1", 99), siblingLease}, requests...) {
		h.audit = append(h.audit, cluster.AuditEntry(r))
	}
	return h
}

// In each history the Service "web" is created at second 1, deleted at 10 and gone at 20.
func TestCheckerOnWritesForServices(t *testing.T) {
	classic := object{kind: classicBalancer, id: "auid", handle: "auid", service: "auid"}
	network := object{kind: networkBalancer, id: "auid", handle: "auid", service: "auid"}
	group := object{kind: targetGroup, id: "g", handle: "g", service: "web"}
	server := func(id string, port int32) object {
		return object{kind: virtualServer, id: id, service: "web", port: port}
	}
	foreign := object{kind: pool, id: "p", handle: "/p", service: "web"}
	for _, test := range []struct {
		name  string
		calls []*cloudCall
		want  []offence
	}{
		{"it is built and taken down", []*cloudCall{callAt(2).creates(network, group), callAt(11).deletes(network), callAt(12).deletes(group)}, nil},

		{"another shard builds it", []*cloudCall{callAt(2).bySibling().creates(classic)}, []offence{wrongShard}},
		{"it is built before the Service exists", []*cloudCall{callAt(0).creates(group)}, []offence{wrongShard}},
		{"it gets both kinds", []*cloudCall{callAt(2).creates(classic), callAt(3).creates(network), callAt(11).deletes(classic, network)}, []offence{twoBalancers}},
		{"one kind follows the other", []*cloudCall{callAt(2).creates(classic), callAt(3).deletes(classic), callAt(4).creates(network), callAt(11).deletes(network)}, nil},
		{"each port has a virtual server", []*cloudCall{callAt(2).creates(server("x", 80), server("y", 443)), callAt(11).deletes(server("x", 80), server("y", 443))}, nil},
		{"a late write doubles a virtual server", []*cloudCall{
			callAt(2).landsAt(4).creates(server("x", 80)), callAt(3).creates(server("y", 80)), callAt(11).deletes(server("x", 80), server("y", 80)),
		}, []offence{twoBalancers}},

		{"a part is forgotten", []*cloudCall{callAt(2).creates(network, group), callAt(11).deletes(network)}, []offence{outlived}},
		{"a part is swept only afterwards", []*cloudCall{callAt(2).creates(group), callAt(21).deletes(group)}, []offence{outlived}},
		{"a stale leader builds it again", []*cloudCall{callAt(21).creates(classic), callAt(22).deletes(classic)}, []offence{outlived}},
		{"the owner does not wait for its own write", []*cloudCall{callAt(9).waitsUntil(21).creates(classic)}, []offence{outlived}},
		{"a late write lands before the deletion", []*cloudCall{callAt(2).landsAt(9).creates(classic)}, []offence{outlived}},
		{"a late write lands during the deletion", []*cloudCall{callAt(2).landsAt(11).creates(classic)}, nil},
		{"a frozen leader's write lands after its term", []*cloudCall{callAt(101).creates(classic)}, nil},
		{"more writes follow a term than it had workers", []*cloudCall{callAt(101), callAt(102)}, []offence{tooManyLate}},
		{"a write comes before any term", []*cloudCall{callAt(-1)}, []offence{noTerm}},

		{"a write names another cluster's object, and is lost", []*cloudCall{callAt(2, "/p").isLost()}, []offence{otherCluster}},
		{"a write deletes another cluster's object by the way", []*cloudCall{callAt(2).deletes(foreign)}, []offence{otherCluster}},
		{"a write names another shard's machine", []*cloudCall{callAt(2, "i-2")}, []offence{otherShard}},
		{"another shard edits it", []*cloudCall{callAt(2).creates(classic), callAt(3, "auid").bySibling(), callAt(11).deletes(classic)}, []offence{otherShard}},
		{"another shard sweeps it while it is in use", []*cloudCall{callAt(2).creates(group), callAt(3).bySibling().deletes(group)}, []offence{otherShard}},
		{"another shard sweeps an orphan", []*cloudCall{callAt(2).landsAt(21).creates(group), callAt(22).bySibling().deletes(group)}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := twoShards(test.calls)
			h.foreign, h.objects = []object{foreign}, []object{foreign}
			h.periods = []*period{{name: "web", awsName: "auid", owner: "aws", began: at(1), unwanted: at(10), released: at(20)}}
			requireOffences(t, h, test.want)
		})
	}
}

func TestCheckerOnWritesToServices(t *testing.T) {
	for name, test := range map[string]struct {
		request request
		want    []offence
	}{
		"by the owner":            {newRequest(2, "a.1", "patch", "services", "web", ""), nil},
		"by another shard":        {newRequest(2, "b.1", "patch", "services", "web", "").agent("multiccm shard/sibling"), []offence{notOwner}},
		"to another controller's": {newRequest(2, "a.1", "patch", "services", "foreign", "").conflict(), []offence{notOwner}},
	} {
		t.Run(name, func(t *testing.T) {
			h := twoShards(nil, test.request)
			h.periods = []*period{{name: "web", owner: "aws", began: at(1), unwanted: at(10), released: at(20)}}
			requireOffences(t, h, test.want)
		})
	}
}

// In each history the machine of the Node "routed" dies at second 90.
func TestCheckerOnRoutes(t *testing.T) {
	const destination = "10.244.1.0/24"
	route := object{kind: awsRoute, id: "r", destination: destination, hop: "i-1"}
	predecessors := object{kind: awsRoute, id: "old", destination: destination, hop: "i-0"}
	marked := []request{mark(5, v1.ConditionFalse)}
	// lost has a deletion that was meant for an older route, and hits the new one at second 10.
	lost := func(more ...*cloudCall) []*cloudCall {
		return append([]*cloudCall{listingAt(1), callAt(2).landsAt(10).deletes(route), callAt(4).creates(route)}, more...)
	}
	for _, test := range []struct {
		name     string
		calls    []*cloudCall
		requests []request
		want     []offence
	}{
		{"the mark follows the route", []*cloudCall{callAt(4).creates(route)}, marked, nil},
		{"the mark comes first", []*cloudCall{callAt(6).creates(route)}, marked, []offence{neverRouted}},
		{"the route leads to the podCIDR's last Node", []*cloudCall{callAt(4).creates(predecessors)}, marked, []offence{neverRouted}},
		{"a mark is refused", nil, []request{mark(5, v1.ConditionFalse).conflict()}, nil},
		{"the Node is marked unrouted", nil, []request{mark(5, v1.ConditionTrue)}, nil},

		{"a dead machine's route goes", []*cloudCall{callAt(4).creates(route), listingAt(91), callAt(92).deletes(route)}, marked, nil},
		{"a live machine's route goes", []*cloudCall{callAt(4).creates(route), listingAt(6), callAt(7).deletes(route)}, marked, []offence{routeRemoved}},
		{"a wrong deletion is late too", []*cloudCall{callAt(4).creates(route), listingAt(6), callAt(7).landsAt(9).deletes(route)}, marked, []offence{routeRemoved}},
		{"another shard removes it knowingly", []*cloudCall{
			callAt(4).creates(route), listingAt(6).bySibling(), callAt(7).bySibling().deletes(route),
		}, marked, []offence{otherShard}},
		{"another shard removes it on an older listing", []*cloudCall{
			listingAt(3).bySibling(), callAt(4).creates(route), listingAt(6), callAt(7).bySibling().deletes(route),
		}, marked, nil},

		{"a lost route has been listed twice", lost(listingAt(11), listingAt(12)), marked, nil},
		{"a lost route has been listed three times", lost(listingAt(11), listingAt(12), listingAt(13)), marked, []offence{unnoticed}},
		{"the listings got no answer", lost(listingAt(11).isLost(), listingAt(12).isLost(), listingAt(13)), marked, nil},
		{"a lost route is made again", lost(listingAt(11), callAt(12).creates(route), listingAt(13), listingAt(14)), marked, nil},
		{"an attempt to make it again fails", lost(listingAt(11), callAt(12, destination).isLost(), listingAt(13), listingAt(14)), marked, nil},
		{"the mark is taken off", lost(listingAt(11), listingAt(13), listingAt(14)), append(slices.Clone(marked), mark(12, v1.ConditionTrue)), nil},
	} {
		t.Run(test.name, func(t *testing.T) { requireOffences(t, twoShards(test.calls, test.requests...), test.want) })
	}
}

// settledHistory ends with one routed Node, and one NLB with all its parts.
func settledHistory() history {
	node := settledNode()
	node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse})
	service := &v1.Service{}
	service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{Hostname: "web.example.com"}}
	const source = "192.0.2.0/24"
	foreign := object{kind: pool, id: "p", service: "web", content: "revision 0"}
	return history{
		machines: map[string]machine{
			"live": {owner: "aws", providerID: "aws:///i-1", state: running, hop: "i-1", podCIDR: "10.244.1.0/24"},
			"dead": {owner: "aws", state: terminated, died: at(1), hop: "i-2", podCIDR: "10.244.2.0/24"},
		},
		nodes:    map[string]*v1.Node{"live": node},
		services: map[string]*v1.Service{"web": service},
		periods: []*period{
			{name: "web", awsName: "aold", owner: "aws", kind: networkBalancer, unwanted: at(1), released: at(2)},
			{name: "web", awsName: "anew", owner: "aws", kind: networkBalancer, nodePorts: map[int32]int32{80: 30080}, sources: []string{source}},
		},
		foreign: []object{foreign},
		objects: []object{
			foreign,
			{kind: awsRoute, destination: "10.244.1.0/24", hop: "i-1"},
			{kind: networkBalancer, service: "anew"},
			{kind: targetGroup, service: "web", port: 30080},
			{kind: securityRule, service: "anew", port: 30080, source: source},
			{kind: securityRule, source: source},
		},
		balancers: []loadBalancer{{kind: networkBalancer, service: "anew", listeners: []listener{
			{address: "web.example.com", port: 80, nodePort: 30080, sources: []string{source}, targets: []string{"i-1"}},
		}}},
	}
}

func TestCheckerOnTheFinalClouds(t *testing.T) {
	with := func(o object) func(*history) {
		return func(h *history) { h.objects = append(h.objects, o) }
	}
	withListener := func(edit func(*listener)) func(*history) {
		return func(h *history) { edit(&h.balancers[0].listeners[0]) }
	}
	for _, test := range []struct {
		name string
		edit func(*history)
		want offence
	}{
		{"all is settled", func(*history) {}, ""},

		{"there is no load balancer", func(h *history) { h.balancers = nil }, serviceUnconverged},
		{"it is of the other kind", func(h *history) { h.balancers[0].kind = classicBalancer }, serviceUnconverged},
		{"it has an old port", withListener(func(l *listener) { l.port = 443 }), serviceUnconverged},
		{"it has an old node port", withListener(func(l *listener) { l.nodePort = 30081 }), serviceUnconverged},
		{"it is open to all", withListener(func(l *listener) { l.sources = []string{anywhere} }), serviceUnconverged},
		{"it lacks a target", withListener(func(l *listener) { l.targets = nil }), serviceUnconverged},
		{"it has a deleted Node as a target", withListener(func(l *listener) { l.targets = []string{"i-1", "i-2"} }), serviceUnconverged},
		{"the Service shows another address", withListener(func(l *listener) { l.address = "new.example.com" }), serviceUnconverged},
		{"a deleted Service hangs", func(h *history) { h.periods[0].released = time.Time{} }, serviceUnconverged},

		{"a Node has no route", func(h *history) { h.objects = slices.Delete(h.objects, 1, 2) }, routeUnconverged},
		{"a routed Node is not marked", func(h *history) { h.nodes["live"] = settledNode() }, routeUnconverged},

		{"a deleted Node's route stays", with(object{kind: nsxRoute, destination: "10.244.2.0/24", hop: "i-2"}), orphaned},
		{"a namesake's load balancer stays", with(object{kind: networkBalancer, service: "aold"}), orphaned},
		{"a namesake's pool stays in another cloud", with(object{kind: pool, service: "web", port: 80}), orphaned},
		{"a target group is one too many", with(object{kind: targetGroup, service: "web", port: 30080}), orphaned},
		{"a rule for an old port stays", with(object{kind: securityRule, service: "anew", port: 30081}), orphaned},
		{"a shared rule for an old range stays", with(object{kind: securityRule, source: anywhere}), orphaned},
		{"another cluster's object has changed", func(h *history) { h.foreign[0].content, h.objects = "revision 1", h.objects[1:] }, otherCluster},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := settledHistory()
			test.edit(&h)
			requireOffences(t, h, slices.DeleteFunc([]offence{test.want}, func(o offence) bool { return o == "" }))
		})
	}
}
