package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/moto"
)

// fact is one setting of a resource, such as "classic/<service1>" or "node/<node2>".
type fact struct{ resource, line string }

// state is what is compared. Names stand in for all IDs.
type state map[fact]bool

// has reports whether a line of the resource holds the text.
func (s state) has(resource, text string) bool {
	for f := range s {
		if f.resource == resource && strings.Contains(f.line, text) {
			return true
		}
	}
	return false
}

// The rules on the Nodes that several load balancers can need.
var (
	ruleForUsersGroup = regexp.MustCompile(`^ingress=-1 - from (group-\d)$`)
	ruleForFixedPort  = regexp.MustCompile(`^(ingress=tcp (1025\d)-\d+ from (\S+)) kubernetes.io/rule/nlb/health=.*`)
	ruleForMTU        = regexp.MustCompile(`^ingress=icmp 3-4 from (\S+) kubernetes.io/rule/nlb/mtu$`)
)

// sharedRule reports whether a fact is such a rule, and whether a load balancer needs it.
func (s state) sharedRule(f fact) (shared, needed bool) {
	if f.resource != nodeGroup {
		return false, false
	}
	if match := ruleForUsersGroup.FindStringSubmatch(f.line); match != nil {
		return true, len(s.resourcesWith("classic/", "SecurityGroups="+match[1])) > 0
	}
	if match := ruleForMTU.FindStringSubmatch(f.line); match != nil {
		admits := func(balancer string) bool {
			return s.has(nodeGroup, "from "+match[1]+" kubernetes.io/rule/nlb/client="+strings.TrimPrefix(balancer, "network/"))
		}
		return true, slices.ContainsFunc(s.resourcesWith("network/", "DNSName="), admits)
	}
	match := ruleForFixedPort.FindStringSubmatch(f.line)
	if match == nil {
		return false, false
	}
	for _, group := range s.resourcesWith("target-group/", "HealthCheckPort="+match[2]) {
		for _, balancer := range s.resourcesWith("network/", subnetsByCIDR()[match[3]]) {
			needed = needed || s.has(group, "LoadBalancerArns="+balancer)
		}
	}
	return true, needed
}

func subnetsByCIDR() map[string]string {
	return map[string]string{
		"10.0.0.0/20": "<private-a>", "10.0.16.0/20": "<private-b>",
		"10.0.128.0/24": "<public-a>", "10.0.129.0/24": "<public-b>",
	}
}

// resourcesWith returns the resources of a kind that have a line which holds the text.
func (s state) resourcesWith(kind, text string) (resources []string) {
	for f := range s {
		if f.is(kind) && strings.Contains(f.line, text) {
			resources = append(resources, f.resource)
		}
	}
	return resources
}

// difference is a fact that holds on one side only.
type difference struct {
	fact
	// ours is whether that is the side of multiccm.
	ours bool
}

func (d difference) String() string {
	program := "stock   "
	if d.ours {
		program = "multiccm"
	}
	return fmt.Sprintf("only %s %s %s", program, d.resource, d.line)
}

func differences(stock, ours state) (all []difference) {
	for f := range stock {
		if !ours[f] {
			all = append(all, difference{f, false})
		}
	}
	for f := range ours {
		if !stock[f] {
			all = append(all, difference{f, true})
		}
	}
	slices.SortFunc(all, func(a, b difference) int {
		return cmp.Or(cmp.Compare(a.resource, b.resource), cmp.Compare(a.line, b.line))
	})
	return all
}

func (s *side) snapshot() moto.Snapshot {
	s.t.Helper()
	snapshot, err := s.account.Snapshot(s.t.Context())
	must(s.t, err)
	return snapshot
}

// state reads the account, the Nodes and the Services.
func (s *side) state() state {
	s.t.Helper()
	lines := s.snapshot()
	s.addNodes(lines)
	s.addServices(lines)

	// The longest ID goes first, as a certificate's holds the account's.
	var pairs []string
	for _, name := range slices.SortedFunc(maps.Keys(s.ids), func(a, b string) int { return len(s.ids[b]) - len(s.ids[a]) }) {
		pairs = append(pairs, s.ids[name], name)
	}
	names, result := strings.NewReplacer(pairs...), state{}
	for resource := range lines {
		for _, line := range lines[resource] {
			// Such a rule is named for whichever load balancer came first.
			line = ruleForFixedPort.ReplaceAllString(line, "$1 kubernetes.io/rule/nlb/health=<any>")
			result[fact{names.Replace(resource), names.Replace(line)}] = true
		}
	}
	return result
}

func (s *side) addNodes(lines moto.Snapshot) {
	s.t.Helper()
	nodes, err := s.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	must(s.t, err)
	for _, node := range nodes.Items {
		facts := append(metadataLines(node.ObjectMeta), "providerID="+node.Spec.ProviderID)
		for _, taint := range node.Spec.Taints {
			facts = append(facts, "taint="+taint.ToString())
		}
		for _, condition := range node.Status.Conditions {
			facts = append(facts, fmt.Sprintf("condition=%s %s", condition.Type, condition.Status))
		}
		for i, address := range node.Status.Addresses {
			for name, m := range s.machines {
				if address.Address == m.PrivateIP {
					address.Address = "<address of " + name + ">"
				}
			}
			facts = append(facts, fmt.Sprintf("address=%d %s %s", i, address.Type, address.Address))
		}
		lines["node/"+node.Name] = facts
	}
}

func (s *side) addServices(lines moto.Snapshot) {
	s.t.Helper()
	for _, object := range s.listServices() {
		status, err := json.Marshal(object.Status.LoadBalancer)
		must(s.t, err)
		facts := append(metadataLines(object.ObjectMeta), "status="+string(status))
		for _, condition := range object.Status.Conditions {
			facts = append(facts, fmt.Sprintf("condition=%s %s", condition.Type, condition.Status))
		}
		lines["service/"+object.Name] = facts
	}
}

func metadataLines(object metav1.ObjectMeta) (lines []string) {
	for key, value := range object.Labels {
		lines = append(lines, "label="+key+" "+value)
	}
	for key, value := range object.Annotations {
		lines = append(lines, "annotation="+key+" "+value)
	}
	for _, finalizer := range object.Finalizers {
		lines = append(lines, "finalizer="+finalizer)
	}
	return lines
}

var stockOutcome = regexp.MustCompile(`object="default/(\w+)".* reason="(EnsuredLoadBalancer|DeletedLoadBalancer|SyncLoadBalancerFailed)" message=(.*)`)

// stockFailures returns, for each Service, the errors since the stock CCM last synced it with success.
func (s *side) stockFailures() map[string]string {
	failures := map[string]string{}
	for _, match := range stockOutcome.FindAllStringSubmatch(s.program.Output(), -1) {
		name, outcome, message := match[1], match[2], match[3]
		if outcome != "SyncLoadBalancerFailed" {
			delete(failures, name)
		} else if !strings.Contains(failures[name], message) {
			failures[name] += message
		}
	}
	return failures
}
