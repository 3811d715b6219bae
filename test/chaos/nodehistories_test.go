package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	cloudapi "k8s.io/cloud-provider/api"

	"github.com/multiccm/multiccm/internal/deletion"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

// at counts seconds from the start of a synthetic history.
func at(second int) time.Time { return time.Unix(1e9+int64(second), 0) }

// request is a write for the shard aws, which succeeds at once.
type request cluster.AuditEntry

func newRequest(second int, user, verb, resource, name, body string) request {
	return request{
		User: user, UserAgent: "multiccm shard/aws", Verb: verb, Resource: resource, Name: name, URI: name,
		Code: http.StatusOK, Received: at(second), Completed: at(second), Body: []byte(body),
	}
}

func setHolder(second int, user, holder string, version int) request {
	body := fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"},"spec":{"holderIdentity":%q}}`, version, holder)
	return newRequest(second, user, "update", "leases", "multiccm-aws", body).agent("multiccm")
}

func hold(second int, user string, version int) request {
	return setHolder(second, user, user, version)
}
func release(second int, user string, version int) request {
	return setHolder(second, user, "", version)
}

func patch(second int, user, node string, version int) request {
	return newRequest(second, user, "patch", "nodes", node, fmt.Sprintf(`{"metadata":{"resourceVersion":"%d"}}`, version))
}

func remove(second int, user, node string, version int) request {
	return newRequest(second, user, "delete", "nodes", node, fmt.Sprintf(`{"preconditions":{"resourceVersion":"%d"}}`, version))
}

func (r request) agent(agent string) request {
	r.UserAgent = agent
	return r
}

func (r request) code(code int) request {
	r.Code = code
	return r
}

func (r request) conflict() request { return r.code(http.StatusConflict) }

func settledNode() *v1.Node {
	node := cluster.NodeSpec{
		ProviderID: "aws:///i-1", Labels: map[string]string{sharding.ShardKey: "aws"},
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "10.0.0.1"}},
	}
	return node.Node()
}

func requireOffences(t *testing.T, h history, want []offence) {
	t.Helper()
	r, err := check(h)
	if err != nil {
		t.Fatal(err)
	}
	var got []offence
	for _, violation := range r.violations {
		got = append(got, violation.offence)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Compact(slices.Sorted(slices.Values(got)))); diff != "" {
		t.Errorf("offences (-want +got):\n%s\nviolations: %v", diff, r.violations)
	}
}

// In each history replica a wins the Lease at second 0. A term lasts 10 s from
// its last renewal and has two workers, and the machine "dead" dies at second 5.
func TestCheckerOnWritesToNodes(t *testing.T) {
	for _, test := range []struct {
		name     string
		requests []request
		want     []offence
	}{
		{"a clean handover", []request{
			patch(1, "a", "live", 1), hold(8, "a", 100), patch(15, "a", "live", 101), release(16, "a", 102),
			hold(17, "b", 104), remove(18, "b", "dead", 2),
		}, nil},

		{"a write to a sibling's Node", []request{patch(1, "a", "sibling", 1)}, []offence{notOwner}},
		{"a refused write to a foreign Node", []request{patch(1, "a", "foreign", 1).conflict()}, []offence{notOwner}},
		{"a write that bypasses the shard's client", []request{patch(1, "a", "live", 1).agent("multiccm")}, []offence{notOwner}},

		{"a live machine's Node is deleted", []request{remove(6, "a", "live", 1)}, []offence{liveDeleted}},
		{"a deletion comes before the death", []request{remove(4, "a", "dead", 1)}, []offence{liveDeleted}},
		{"only a conflict saves a live Node", []request{remove(6, "a", "live", 1).conflict()}, []offence{liveDeleted}},

		{"a Lease is taken too soon", []request{hold(9, "b", 100)}, []offence{overlap}},
		{"a Lease is lost in a race", []request{hold(1, "b", 99).conflict(), patch(2, "a", "live", 1)}, nil},
		{"a release times out but takes effect", []request{release(1, "a", 100).code(http.StatusGatewayTimeout), hold(2, "b", 101)}, nil},
		{"an outdated release ends no term", []request{
			hold(1, "a", 100), release(2, "a", 100).code(http.StatusGatewayTimeout), hold(3, "b", 101),
		}, []offence{overlap}},
		{"a standby's release ends no term", []request{release(1, "b", 100).code(http.StatusGatewayTimeout), hold(2, "b", 100)}, []offence{overlap}},
		{"a standby writes", []request{patch(1, "b", "live", 1)}, []offence{noTerm}},
		{"a write names no version", []request{patch(1, "a", "live", 0)}, []offence{unconditional}},
		{"each worker's write arrives long after a freeze", []request{
			hold(20, "b", 100), patch(21, "b", "live", 1), hold(22, "b", 101),
			patch(600, "a", "live", 1).conflict(), remove(600, "a", "dead", 2),
		}, nil},
		{"more writes arrive than there are workers", []request{
			patch(11, "a", "live", 1).conflict(), patch(12, "a", "live", 1).conflict(), patch(13, "a", "live", 1).conflict(),
		}, []offence{tooManyLate}},
		{"one write is decided after a successor has come", []request{
			hold(20, "b", 100), hold(21, "b", 101), patch(22, "a", "live", 102),
		}, []offence{decidedLate}},
		{"one write is decided after a release", []request{
			release(1, "a", 100), hold(2, "b", 101), hold(3, "b", 102), patch(4, "a", "live", 103),
		}, []offence{decidedLate}},
		{"a failed renewal extends no term", []request{
			hold(9, "a", 100).code(http.StatusGatewayTimeout), patch(11, "a", "live", 1), patch(12, "a", "live", 101),
		}, []offence{decidedLate}},
		{"a late write undoes a successor's", []request{
			hold(20, "b", 100), patch(21, "b", "live", 1), patch(22, "a", "live", 1),
		}, []offence{overwrote}},
		{"two replicas take turns", []request{
			patch(1, "a", "live", 1), patch(2, "b", "live", 101), patch(3, "a", "live", 102),
		}, []offence{noTerm, interleaved}},
		{"two replicas take turns with the Lease", []request{
			patch(1, "a", "live", 1), hold(20, "b", 100), patch(21, "b", "live", 101), hold(40, "a", 102), patch(41, "a", "live", 103),
		}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := history{
				audit: []cluster.AuditEntry{cluster.AuditEntry(hold(0, "a", 99))},
				machines: map[string]machine{
					"live":    {owner: "aws", providerID: "aws:///i-1", state: running},
					"dead":    {owner: "aws", state: terminated, died: at(5)},
					"sibling": {owner: "aws-other", state: terminated, died: at(5)},
					"foreign": {state: running},
				},
				nodes:         map[string]*v1.Node{"live": settledNode(), "foreign": {}},
				renewDeadline: 10 * time.Second,
				workers:       map[writeClass]int{nodeOrEventWrite: 2},
			}
			for _, r := range test.requests {
				h.audit = append(h.audit, cluster.AuditEntry(r))
			}
			requireOffences(t, h, test.want)
		})
	}
}

func TestCheckerOnTheFinalNodes(t *testing.T) {
	edited := func(edit func(*v1.Node)) *v1.Node {
		node := settledNode()
		edit(node)
		return node
	}
	tainted := func(key string) *v1.Node { return edited(func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: key}} }) }
	unrecorded := edited(func(n *v1.Node) { n.Labels = nil })
	bad := []offence{nodeUnconverged}
	for _, test := range []struct {
		name  string
		state state
		node  *v1.Node
		want  []offence
	}{
		{"a live Node is settled", running, settledNode(), nil},
		{"a live Node is gone", running, nil, bad},
		{"a live Node waits", running, tainted(cloudapi.TaintExternalCloudProvider), bad},
		{"a live Node has no owner record", running, unrecorded, bad},
		{"a live Node has another machine", running, edited(func(n *v1.Node) { n.Spec.ProviderID = "aws:///i-2" }), bad},
		{"a live Node has no addresses", running, edited(func(n *v1.Node) { n.Status.Addresses = nil }), bad},
		{"a live Node is marked missing", running, edited(func(n *v1.Node) { deletion.SetMissingSince(n, at(1)) }), bad},
		{"a Ready Node keeps the shutdown taint", running, tainted(cloudapi.TaintNodeShutdown), bad},
		{"a stopped machine's Node has no taint", stopped, settledNode(), bad},
		{"a terminated machine's Node stays", terminated, unrecorded, bad},
		{"a vanished machine's Node stays", vanished, settledNode(), bad},
		{"a machine vanished before it was seen", vanished, unrecorded, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := machine{owner: "aws", providerID: "aws:///i-1", state: test.state}
			if test.state == terminated || test.state == vanished {
				m.died = at(5)
			}
			requireOffences(t, history{machines: map[string]machine{"n": m}, nodes: map[string]*v1.Node{"n": test.node}}, test.want)
		})
	}
}

// The static shard's machine "off" stops at second 5, and "on" never does. The AWS machine
// "unseen" joined without a providerID, and dies at second 5.
func TestCheckerOnTheStaticShard(t *testing.T) {
	write := func(second int, node, spec string) request {
		return newRequest(second, "a", "patch", "nodes", node, `{"metadata":{"resourceVersion":"1"},"spec":{`+spec+`}}`).agent("multiccm shard/static")
	}
	const outOfService, podCIDR = `"taints":[{"key":"node.kubernetes.io/out-of-service"}]`, `"podCIDRs":["10.0.0.0/24"]`
	retire := newRequest(2, cluster.AdminUser, "delete", "nodes", "on", "")
	for name, test := range map[string]struct {
		requests []request
		want     []offence
	}{
		"a machine that is off is tainted":     {[]request{write(6, "off", outOfService)}, nil},
		"too soon":                             {[]request{write(4, "off", outOfService)}, []offence{outOfServiceOnAGuess}},
		"one that runs":                        {[]request{write(6, "on", outOfService)}, []offence{outOfServiceOnAGuess}},
		"a podCIDR is reused":                  {[]request{write(1, "on", podCIDR), retire, write(3, "off", podCIDR)}, nil},
		"while its Node exists":                {[]request{write(1, "on", podCIDR), write(3, "off", podCIDR)}, []offence{podCIDRGivenTwice}},
		"a live cloud machine's Node is taken": {[]request{write(4, "unseen", "")}, []offence{notOwner}},
		"a dead one's":                         {[]request{write(6, "unseen", "")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			machines := map[string]machine{
				"on":     {owner: static},
				"off":    {owner: static, firstStopped: at(5)},
				"unseen": {owner: "aws", joinedWithoutID: true, died: at(5)},
			}
			var audit []cluster.AuditEntry
			for _, r := range test.requests {
				audit = append(audit, cluster.AuditEntry(r))
			}
			writes, err := writesOf(audit)
			must(t, err)
			var r result
			for _, w := range writes {
				r.checkNodeWrite(w, machines[w.Name])
			}
			r.checkPodCIDRs(audit, writes)
			if !slices.EqualFunc(r.violations, test.want, func(v violation, o offence) bool { return v.offence == o }) {
				t.Errorf("got %v, want %q", r.violations, test.want)
			}
		})
	}
}
