package moto

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Snapshot holds every setting of an account's load balancers, target groups and
// security groups, as sorted lines under "classic/NAME", "network/NAME",
// "target-group/NAME" and "security-group/NAME". Names stand in for the IDs and
// ARNs of these, so that resources made twice over compare equal.
type Snapshot map[string][]string

// Snapshot reads the account, in which nothing may be changing.
func (b *Balancing) Snapshot(ctx context.Context) (Snapshot, error) {
	s := &survey{script: script{ctx: ctx, account: b.Account}, snapshot: Snapshot{}}
	s.securityGroups()
	s.targetGroups()
	s.classicBalancers()
	s.networkBalancers()
	names := strings.NewReplacer(s.aliases...)
	for _, lines := range s.snapshot {
		for i := range lines {
			lines[i] = names.Replace(lines[i])
		}
		slices.Sort(lines)
	}
	return s.snapshot, s.err
}

// WithoutOwnerTags drops the tags in which multiccm records a resource's cluster and
// Service. The stock CCM writes none of them.
func (s Snapshot) WithoutOwnerTags() Snapshot {
	without := Snapshot{}
	for key, lines := range s {
		without[key] = slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
			return strings.Contains(line, "=multiccm.io/cluster-id ") || strings.Contains(line, "=multiccm.io/service ")
		})
	}
	return without
}

// Targets returns the sorted instances of a Classic load balancer, or of each
// target group of an NLB. It is an error if there is neither of that name.
func (b *Balancing) Targets(ctx context.Context, name string) (pools [][]string, err error) {
	if classic, err := b.query(ctx, apiClassic(), "DescribeLoadBalancers", "LoadBalancerNames.member.1", name); err == nil {
		return [][]string{classic.find("Instances").texts("InstanceId")}, nil
	}
	s := &script{ctx: ctx, account: b.Account}
	arn := s.ask(apiNetwork(), "DescribeLoadBalancers", "Names.member.1", name).text("LoadBalancerArn")
	for _, group := range s.ask(apiNetwork(), "DescribeTargetGroups", "LoadBalancerArn", arn).find("TargetGroups").texts("TargetGroupArn") {
		health := s.ask(apiNetwork(), "DescribeTargetHealth", "TargetGroupArn", group)
		pools = append(pools, slices.Sorted(slices.Values(health.find("TargetHealthDescriptions").texts("Id"))))
	}
	return pools, s.err
}

type survey struct {
	script
	snapshot Snapshot
	// aliases holds pairs of an ID and the name that replaces it.
	aliases []string
}

// add records an element as one line, or as one for each of its entries if it is a list.
func (s *survey) add(key string, fields ...*element) {
	for _, field := range fields {
		entries := []*element{field}
		if len(field.Children) > 0 && isEntry(field.Children[0]) {
			entries = field.Children
		}
		for _, entry := range entries {
			if text := render(entry); text != "" {
				s.snapshot[key] = append(s.snapshot[key], field.XMLName.Local+"="+text)
			}
		}
	}
}

func isEntry(e *element) bool { return e.XMLName.Local == "member" || e.XMLName.Local == "item" }

// render sorts, as AWS promises no order, and leaves out what is empty.
func render(e *element) string {
	var parts []string
	for _, child := range e.Children {
		switch text := render(child); {
		case text == "":
		case isEntry(child):
			parts = append(parts, text)
		default:
			parts = append(parts, child.XMLName.Local+"="+text)
		}
	}
	if len(parts) == 0 {
		return strings.TrimSpace(e.Text)
	}
	slices.Sort(parts)
	return "{" + strings.Join(parts, " ") + "}"
}

// all follows the markers of a listing of load balancers.
func (s *survey) all(api api, list string) (entries []*element) {
	for page := s.ask(api, "DescribeLoadBalancers"); ; page = s.ask(api, "DescribeLoadBalancers", "Marker", page.text("NextMarker")) {
		entries = append(entries, page.find(list).Children...)
		if page.text("NextMarker") == "" {
			return entries
		}
	}
}

func (s *survey) securityGroups() {
	listing := s.call("DescribeSecurityGroups", "Filter.1.Name", "vpc-id", "Filter.1.Value.1", s.account.VPC)
	for _, group := range listing.find("securityGroupInfo").Children {
		key := "security-group/" + group.text("groupName")
		s.aliases = append(s.aliases, group.text("groupId"), group.text("groupName"))
		s.add(key, group.find("groupDescription"), group.find("tagSet"))
		// One line for each source, as the grouping of rules means nothing.
		for _, rule := range group.find("ipPermissions").Children {
			ports := fmt.Sprintf("%s %s-%s", rule.text("ipProtocol"), rule.text("fromPort"), rule.text("toPort"))
			for _, source := range ruleSources(rule) {
				s.add(key, leaf("ingress", ports+" from "+sourceText(source)+" "+source.text("description")))
			}
		}
	}
}

func (s *survey) networkTags(arn string) *element {
	return s.ask(apiNetwork(), "DescribeTags", "ResourceArns.member.1", arn).find("Tags")
}

func (s *survey) targetGroups() {
	for _, group := range s.ask(apiNetwork(), "DescribeTargetGroups").find("TargetGroups").Children {
		key, arn := "target-group/"+group.text("TargetGroupName"), group.text("TargetGroupArn")
		s.aliases = append(s.aliases, arn, key)
		s.add(key, group.Children...)
		s.add(key, s.networkTags(arn), s.ask(apiNetwork(), "DescribeTargetGroupAttributes", "TargetGroupArn", arn).find("Attributes"))
		for _, target := range s.ask(apiNetwork(), "DescribeTargetHealth", "TargetGroupArn", arn).find("TargetHealthDescriptions").Children {
			s.add(key, target.find("Target"))
		}
	}
}

func (s *survey) classicBalancers() {
	for _, balancer := range s.all(apiClassic(), "LoadBalancerDescriptions") {
		name := balancer.text("LoadBalancerName")
		key := "classic/" + name
		balancer.remove("CreatedTime")
		if len(balancer.find("OtherPolicies").Children) > 0 {
			s.add(key, s.ask(apiClassic(), "DescribeLoadBalancerPolicies", "LoadBalancerName", name).find("PolicyDescriptions"))
			balancer.remove("Policies")
		}
		s.add(key, balancer.Children...)
		s.add(key, s.ask(apiClassic(), "DescribeTags", "LoadBalancerNames.member.1", name).find("Tags"))
		attributes := s.ask(apiClassic(), "DescribeLoadBalancerAttributes", "LoadBalancerName", name).find("LoadBalancerAttributes")
		attributes.remove("AdditionalAttributes") // moto appends one with every write.
		// The details of a feature that is off show only whether they were ever written.
		for _, feature := range []*element{attributes.find("ConnectionDraining"), attributes.find("AccessLog")} {
			if feature.text("Enabled") != "true" {
				feature.remove("Timeout", "EmitInterval", "S3BucketName", "S3BucketPrefix")
			}
		}
		s.add(key, attributes.Children...)
	}
}

func (s *survey) networkBalancers() {
	for _, balancer := range s.all(apiNetwork(), "LoadBalancers") {
		key, arn := "network/"+balancer.text("LoadBalancerName"), balancer.text("LoadBalancerArn")
		s.aliases = append(s.aliases, arn, key)
		balancer.remove("CreatedTime")
		s.add(key, balancer.Children...)
		s.add(key, s.networkTags(arn), s.ask(apiNetwork(), "DescribeLoadBalancerAttributes", "LoadBalancerArn", arn).find("Attributes"))
		listeners := s.ask(apiNetwork(), "DescribeListeners", "LoadBalancerArn", arn).find("Listeners")
		for _, listener := range listeners.Children {
			listener.set(s.networkTags(listener.text("ListenerArn")))
			listener.remove("ListenerArn", "LoadBalancerArn")
		}
		s.add(key, listeners)
	}
}
