package firewall

import (
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

func summary(edits ...edit) string {
	var parts []string
	for _, e := range edits {
		for sign, rules := range map[string][]rule{"+": e.grant, "-": e.revoke} {
			if len(rules) > 0 {
				parts = append(parts, sign+describe(rules, func(id string) string { return id }))
			}
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// planCase edits a planner whose one instance is in the tagged group "nodes".
type planCase struct {
	name  string
	rules []rule
	edit  func(*planner)
	want  string
}

func runPlans(t *testing.T, base planner, cases []planCase) {
	for _, test := range cases {
		p := base
		p.want = &model.LoadBalancer{Identity: model.Identity{Name: "lb"}, Valid: true, Kind: model.Network, SourceRanges: []string{model.Anywhere}}
		p.groups = []group{{id: "nodes", clusterTagged: true, rules: test.rules}, {id: "tagged", clusterTagged: true}}
		p.destinations.Instances = []targets.Instance{{SecurityGroups: []string{"ssh", "nodes"}}}
		if test.edit != nil {
			test.edit(&p)
		}
		if got := summary(p.plan().edits...); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, test.want)
		}
	}
}

func noTargets(p *planner)      { p.destinations = targets.Destinations{} }
func unknownTargets(p *planner) { p.destinations = targets.Destinations{Incomplete: true} }
func untagged(p *planner)       { p.destinations, p.groups[0].clusterTagged = targets.Destinations{}, false }

func TestClassicRules(t *testing.T) {
	present := []rule{{ruleKey: groupKey("front")}}
	withTaggedExtra := func(p *planner) {
		p.want.SecurityGroups = model.SecurityGroups{Given: []string{"front"}, Extra: []string{"tagged"}}
		p.before, p.after = []string{"tagged", "front"}, []string{"tagged", "front"}
	}
	runPlans(t, planner{classic: true, before: []string{"front"}, after: []string{"front"}}, []planCase{
		{"a missing rule", nil, nil, "+all traffic from front"},
		{"a rule in use", present, nil, ""},
		{"no targets", present, noTargets, "-all traffic from front"},
		{"unknown targets", present, unknownTargets, ""},
		{"a rule with a description", []rule{{ruleKey: groupKey("front"), description: "mine"}}, noTargets, ""},
		{"an untagged group", present, untagged, ""},
		{"an untagged group and a retired source", present, func(p *planner) { untagged(p); p.after, p.obsolete = nil, []group{{id: "front"}} }, "-all traffic from front"},
		{"a group that admits itself", []rule{{ruleKey: groupKey("nodes")}}, func(p *planner) { noTargets(p); p.before, p.after = []string{"nodes"}, nil }, ""},
		{"a tagged source is preferred", nil, withTaggedExtra, "+all traffic from tagged"},
		{"but the first will do", present, withTaggedExtra, ""},
		{"a new source for unknown targets", present, func(p *planner) { unknownTargets(p); p.after = []string{"new"} }, "+all traffic from new -all traffic from front"},
	})
}

func TestNetworkRules(t *testing.T) {
	client := rule{ruleKey: portKey(tcp, 30080, model.Anywhere), description: clientMarker + "lb"}
	health := rule{ruleKey: portKey(tcp, 30080, "subnet"), description: healthMarker + "lb"}
	mtu := rule{ruleKey: mtuKey(model.Anywhere), description: mtuMarker}
	anothers := rule{ruleKey: portKey(tcp, 30443, model.Anywhere), description: clientMarker + "lb2"}
	const both = "icmp 3/4 from 0.0.0.0/0, tcp 30080 from 0.0.0.0/0"
	runPlans(t, planner{network: &Traffic{NodePorts: []int32{30080}, HealthPorts: []int32{30080}, SubnetCIDRs: []string{"subnet"}}}, []planCase{
		{"open to all needs no health rule", nil, nil, "+" + both},
		{"a needless health rule stays", []rule{client, mtu, health}, nil, ""},
		{"an operator's equal rule counts", []rule{{ruleKey: client.ruleKey}, mtu}, nil, ""},
		{"and stays", []rule{{ruleKey: client.ruleKey}}, noTargets, ""},
		{"narrower sources", []rule{client, mtu}, func(p *planner) { p.want.SourceRanges = []string{"office"} },
			"+icmp 3/4 from office, tcp 30080 from office, tcp 30080 from subnet -" + both},
		{"sources equal to the subnet", nil, func(p *planner) { p.want.SourceRanges = []string{"subnet"} }, "+icmp 3/4 from subnet, tcp 30080 from subnet"},
		{"no targets", []rule{client, mtu}, noTargets, "-" + both},
		{"an untagged group", []rule{client, mtu}, untagged, "-" + both},
		{"unknown targets", []rule{client, mtu}, unknownTargets, ""},
		{"another's clients keep the MTU rule", []rule{client, mtu, anothers}, noTargets, "-tcp 30080 from 0.0.0.0/0"},
	})
}

func TestOwnGroupLosesEveryOtherRule(t *testing.T) {
	strays := []rule{{ruleKey: portKey(tcp, 22, "::/0")}, {ruleKey: portKey(tcp, 22, "pl-1")}, {ruleKey: groupKey("sg-1"), account: "1"}}
	g := group{rules: flatten(permissions(append(strays, rule{ruleKey: mtuKey("office"), description: "edited"})))}
	got := summary(ownRules(g, &model.LoadBalancer{UDP: true, OpenPorts: []int32{53}, SourceRanges: []string{"office"}}, false))
	if want := "+udp 53 from office -all traffic from sg-1, tcp 22 from ::/0, tcp 22 from pl-1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
