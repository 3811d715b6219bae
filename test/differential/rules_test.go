package differential

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// rule is a row of the table of differences in the docs.
type rule struct {
	name string
	// allows is nil for a difference that no sequence shows: one in the order of
	// calls, or after an input that is not generated. It then allows nothing.
	allows func(comparison, difference) bool
	// lasting is set if the difference outlives a take-over, as neither program undoes it.
	lasting bool
}

func rules() []rule {
	return []rule{
		{name: "Restrictions", allows: comparison.restriction},
		{name: "Spellings"},
		{name: "Idle annotations", allows: comparison.unusedTLSPolicy, lasting: true},
		{name: "Owner records", allows: comparison.ownerRecord},
		{name: "Later tags", allows: comparison.laterTag, lasting: true},
		{name: "Targets", allows: comparison.relabelledNode},
		{name: "Order of writes"},
		{name: "Shared rules", allows: comparison.sharedRule},
		{name: "Leftovers", allows: comparison.leftover, lasting: true},
		{name: "Your groups", allows: comparison.stockLeftover},
		{name: "Unhealthy threshold", allows: comparison.unhealthyThreshold},
		{name: "Classic certificates", allows: comparison.keptTLSPolicy, lasting: true},
		{name: "Change to TLS", allows: comparison.changeOfTLS},
		{name: "TLS in a managed group", allows: comparison.managedTLS},
		{name: "Order of addresses"},
		{name: "Classic subnets", allows: comparison.classicMove},
	}
}

func TestTheRulesAreTheRowsOfTheTableInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/backends/aws-load-balancers.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Differences from the stock CCM\n")
	var rows, names []string
	for _, match := range regexp.MustCompile(`(?m)^\| ([^|]+) \|`).FindAllStringSubmatch(section, -1) {
		rows = append(rows, match[1])
	}
	for _, r := range rules() {
		names = append(names, r.name)
	}
	if diff := cmp.Diff(append([]string{"Subject"}, names...), rows); diff != "" {
		t.Errorf("rows (-rules +docs):\n%s", diff)
	}
}

const nodeGroup = "security-group/nodes"

var (
	serviceName = regexp.MustCompile(`service\d+`)
	nodeName    = regexp.MustCompile(`node\d+`)
)

// service returns the name of the Service that a fact is about, if it names one.
func (f fact) service() string { return serviceName.FindString(f.resource + " " + f.line) }

func (f fact) is(kind string, fields ...string) bool {
	field, _, _ := strings.Cut(f.line, "=")
	return strings.HasPrefix(f.resource, kind) && (len(fields) == 0 || slices.Contains(fields, field))
}

// ownerRecord allows these on either side, as they stay when the stock CCM takes over.
func (comparison) ownerRecord(d difference) bool {
	onObject := d.is("node/", "label", "annotation") || d.is("service/", "condition")
	return onObject && strings.Contains(d.line, "multiccm.io/") || d.is("", "Tags", "tagSet") && strings.Contains(d.line, "=multiccm.io/")
}

// restriction allows the groups and rules of an NLB that asks for a restriction which the stock CCM ignores.
func (c comparison) restriction(d difference) bool {
	restricted := func(name string) bool {
		asks := func(s service) bool {
			return s.network && (s.has("security-groups") || s.hidesClients() && len(s.sourceRanges) > 0)
		}
		balancer := "network/<" + name + ">"
		onlyOneHasGroups := c.ours.has(balancer, "SecurityGroups=") != c.stock.has(balancer, "SecurityGroups=")
		nodesAdmitGroup := slices.ContainsFunc([]string{"group-1", "group-2"}, func(group string) bool {
			return c.ours.has(nodeGroup, "from "+group+" kubernetes.io/rule/nlb/client=<"+name+">")
		})
		return slices.ContainsFunc(c.versions[name], asks) && (onlyOneHasGroups || nodesAdmitGroup)
	}
	if d.resource == nodeGroup && strings.Contains(d.line, "nlb/mtu") {
		for name := range c.live {
			if restricted(name) {
				return true
			}
		}
	}
	return restricted(d.service()) && (d.is("network/", "SecurityGroups") || d.is("security-group/"))
}

// unusedTLSPolicy allows the stock CCM to make a Classic policy that no listener has.
func (c comparison) unusedTLSPolicy(d difference) bool {
	return !d.ours && d.is("classic/", "PolicyDescriptions") && strings.Contains(d.line, "SSLNegotiationPolicy")
}

// laterTag allows an NLB the tags of a later version of its Service, in place of the first one's.
func (c comparison) laterTag(d difference) bool {
	if !d.is("network/", "Tags") {
		return false
	}
	for _, version := range c.versions[d.service()][1:] {
		for tag := range strings.SplitSeq(version.annotations["additional-resource-tags"], ",") {
			key, value, _ := strings.Cut(tag, "=")
			line := strings.Replace(fmt.Sprintf("Tags={Key=%s Value=%s}", key, value), " Value=}", "}", 1)
			if d.ours && d.line == line || !d.ours && strings.Contains(d.line, "Key="+key+" ") && c.ours[fact{d.resource, line}] {
				return true
			}
		}
	}
	return false
}

// relabelledNode allows multiccm to have a relabelled Node as a target exactly if it is selected.
func (c comparison) relabelledNode(d difference) bool {
	pool, relabelled := c.relabelled[nodeName.FindString(d.line)]
	selector := c.live[d.service()].annotations["target-node-labels"]
	selected := selector == "pool="+pool || selector == "pool" && pool != ""
	return relabelled && selector != "" && d.ours == selected && (d.is("classic/", "Instances") || d.is("target-group/", "Target"))
}

// sharedRule allows multiccm a rule on the Nodes that one of its load balancers needs.
func (c comparison) sharedRule(d difference) bool {
	shared, needed := c.ours.sharedRule(d.fact)
	return d.ours && shared && needed
}

// leftover allows the stock CCM to keep what no load balancer uses.
func (c comparison) leftover(d difference) bool {
	if d.ours {
		return false
	}
	if shared, needed := c.stock.sharedRule(d.fact); shared {
		return !needed
	}
	_, lives := c.live[d.service()]
	unusedGroup := d.is("target-group/") && !c.stock.has(d.resource, "LoadBalancerArns=") && !c.ours.has(d.resource, "")
	return unusedGroup || d.service() != "" && !lives && (d.is("security-group/") || d.is("target-group/"))
}

// stockLeftover allows multiccm to keep a rule for a user's group that the stock CCM has
// left behind. Nothing tells it from one that the user made.
func (c comparison) stockLeftover(d difference) bool {
	return d.ours && c.found[d.fact] && d.resource == nodeGroup && ruleForUsersGroup.MatchString(d.line)
}

// managedTLS allows an NLB its rules and its address while EC2 refuses the stock CCM's rule for a TLS port.
func (c comparison) managedTLS(d difference) bool {
	for name, failure := range c.stockFailures {
		shared, _ := c.ours.sharedRule(d.fact)
		if strings.Contains(failure, "Invalid value 'tls'") && (shared || d.service() == name && (d.is("security-group/") || d.is("service/", "status"))) {
			return true
		}
	}
	return false
}

// classicMove allows the stock CCM to move a Classic load balancer to the subnets of a scheme that it does not have.
func (c comparison) classicMove(d difference) bool {
	return d.is("classic/", "Subnets", "AvailabilityZones") && c.live[d.service()].internal() != c.ours.has(d.resource, "Scheme=internal")
}

// unhealthyThreshold allows the stock CCM another threshold than the Service's, if multiccm has that.
func (c comparison) unhealthyThreshold(d difference) bool {
	s := c.live[d.service()]
	want := s.annotations["healthcheck-unhealthy-threshold"]
	switch {
	case want == "" && s.local:
		want = "2"
	case want == "":
		want = "3"
	}
	return d.is("target-group/", "UnhealthyThresholdCount") && c.ours[fact{d.resource, "UnhealthyThresholdCount=" + want}]
}

// keptTLSPolicy allows a Classic listener to keep a policy that the Service no longer names.
func (c comparison) keptTLSPolicy(d difference) bool {
	if !d.is("classic/", "ListenerDescriptions") || c.live[d.service()].has("ssl-negotiation-policy") {
		return false
	}
	listener, _, hasPolicy := strings.Cut(strings.TrimSuffix(d.line, "}"), " PolicyNames=")
	if d.ours {
		return hasPolicy && c.stock[fact{d.resource, listener + "}"}]
	}
	return !hasPolicy && c.ours.has(d.resource, listener+" PolicyNames=")
}

// changeOfTLS allows an NLB's listeners and target groups to differ while the stock CCM fails to change them.
func (c comparison) changeOfTLS(d difference) bool {
	failure := c.stockFailures[d.service()]
	collides := strings.Contains(failure, "DuplicateListener") || strings.Contains(failure, "DuplicateTargetGroupName")
	return collides && (d.is("network/", "Listeners") || d.is("target-group/"))
}
