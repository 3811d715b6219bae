package moto

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
)

const maxTagResources = 20

// refuse returns the refusal that AWS gives to a call which moto would accept.
func (m *mender) refuse(moto *relay, form url.Values) (answer, bool) {
	var code, message string
	switch form.Get("Action") {
	case "DeleteSecurityGroup":
		code, message = m.checkGroupDeletion(moto, form.Get("GroupId"))
	case "AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress":
		code, message = checkRules(moto, form)
	case "CreateLoadBalancer", "ApplySecurityGroupsToLoadBalancer", "SetSecurityGroups":
		code, message = m.checkAttachment(moto, form)
	case "DeleteLoadBalancer":
		if balancer, ok := m.balancers[form.Get("LoadBalancerArn")]; ok && balancer.deletionProtection {
			code, message = "OperationNotPermitted", "The load balancer cannot be deleted because deletion protection is enabled"
		}
	case "DeleteTargetGroup":
		if m.limits.holds(form.Get("TargetGroupArn")) {
			code, message = "ResourceInUse", "The target group is currently in use by a listener or a rule"
		}
	case "RegisterTargets":
		code, message = checkTargets(moto, form)
	case "ModifyListener":
		code, message = checkChangeToTLS(moto, form)
	case "DescribeTags":
		if len(members(form, "ResourceArns.member.%d"))+len(members(form, "LoadBalancerNames.member.%d")) > maxTagResources {
			code, message = "ValidationError", fmt.Sprintf("A call takes %d resources", maxTagResources)
		}
	}
	refused := refusal(http.StatusBadRequest, code, message)
	if form.Get("Version") == apiEC2().version {
		refused.element = branch("Response", branch("Errors", refused.Children...))
	}
	return refused, code != ""
}

// checkGroupDeletion refuses while a load balancer has the group, or another group names it.
func (m *mender) checkGroupDeletion(moto *relay, id string) (code, message string) {
	referring := moto.send(apiEC2().form("DescribeSecurityGroups", "Filter.1.Name", "ip-permission.group-id", "Filter.1.Value.1", id))
	inUse := m.limits.holds(id) || slices.ContainsFunc(referring.find("securityGroupInfo").texts("groupId"), func(other string) bool { return other != id })
	for _, balancer := range m.balancers {
		inUse = inUse || slices.Contains(balancer.securityGroups, id)
	}
	if inUse {
		return "DependencyViolation", fmt.Sprintf("resource %s has a dependent object", id)
	}
	return "", ""
}

// checkAttachment refuses groups that do not exist, and any for an NLB made without.
func (m *mender) checkAttachment(moto *relay, form url.Values) (code, message string) {
	if balancer, ok := m.balancers[form.Get("LoadBalancerArn")]; ok && len(balancer.securityGroups) == 0 {
		return "InvalidConfigurationRequest", "You cannot set security groups on a Network Load Balancer which was created without any"
	}
	for _, id := range members(form, "SecurityGroups.member.%d") {
		if !moto.send(apiEC2().form("DescribeSecurityGroups", "GroupId.1", id)).ok() {
			return "InvalidSecurityGroup", "Security group " + id + " does not exist"
		}
	}
	return "", ""
}

// checkTargets refuses a whole call for one instance that does not run. moto takes an
// unknown one, and registers those that come before a stopped one.
func checkTargets(moto *relay, form url.Values) (code, message string) {
	ids := members(form, "Targets.member.%d.Id")
	query := apiEC2().form("DescribeInstances", "MaxResults", "1000", "Filter.1.Name", "instance-state-name", "Filter.1.Value.1", "running", "Filter.2.Name", "instance-id")
	for i, id := range ids {
		query.Set(fmt.Sprintf("Filter.2.Value.%d", i+1), id)
	}
	var running []string
	for _, reservation := range moto.send(query).find("reservationSet").Children {
		running = append(running, reservation.find("instancesSet").texts("instanceId")...)
	}
	for _, id := range ids {
		if !slices.Contains(running, id) {
			return "InvalidTarget", "The following targets are not in a running state and cannot be registered: '" + id + "'"
		}
	}
	return "", ""
}

func checkChangeToTLS(moto *relay, form url.Values) (code, message string) {
	if form.Get("Protocol") != "TLS" || form.Has("SslPolicy") {
		return "", ""
	}
	present := moto.send(apiNetwork().form("DescribeListeners", "ListenerArns.member.1", form.Get("ListenerArn")))
	if present.text("Protocol") == "TCP" {
		return "ValidationError", "A security policy must be specified for a change from TCP to TLS"
	}
	return "", ""
}

// maxRules is a security group's default quota of inbound rules.
const maxRules = 60

// checkRules refuses a whole call for one rule that is there already, is not there or
// does not fit. moto applies the rules that come before such a one.
func checkRules(moto *relay, form url.Values) (code, message string) {
	for _, protocol := range members(form, "IpPermissions.%d.IpProtocol") {
		if _, err := strconv.Atoi(protocol); err != nil && !slices.Contains([]string{"tcp", "udp", "icmp", "icmpv6"}, protocol) {
			return "InvalidParameterValue", "Invalid value '" + protocol + "' for IP protocol. Unknown protocol."
		}
	}
	have := map[string]bool{}
	group := moto.send(apiEC2().form("DescribeSecurityGroups", "GroupId.1", form.Get("GroupId")))
	for _, rule := range group.find("ipPermissions").Children {
		for _, source := range ruleSources(rule) {
			have[ruleKey(rule.text("ipProtocol"), rule.text("fromPort"), rule.text("toPort"), sourceText(source))] = true
		}
	}
	granting, asked := form.Get("Action") == "AuthorizeSecurityGroupIngress", askedRules(form)
	for _, rule := range asked {
		switch {
		case granting && have[rule]:
			return "InvalidPermission.Duplicate", "the specified rule " + rule + " already exists"
		case !granting && !have[rule] && group.ok():
			return "InvalidPermission.NotFound", "the specified rule " + rule + " does not exist"
		}
	}
	if granting && len(have)+len(asked) > maxRules {
		return "RulesPerSecurityGroupLimitExceeded", "The maximum number of rules per security group has been reached"
	}
	return "", ""
}

func askedRules(form url.Values) (rules []string) {
	for i, protocol := range members(form, "IpPermissions.%d.IpProtocol") {
		prefix := fmt.Sprintf("IpPermissions.%d.", i+1)
		for _, field := range []string{"IpRanges.%d.CidrIp", "Ipv6Ranges.%d.CidrIpv6", "Groups.%d.GroupId"} {
			for _, source := range members(form, prefix+field) {
				rules = append(rules, ruleKey(protocol, form.Get(prefix+"FromPort"), form.Get(prefix+"ToPort"), source))
			}
		}
	}
	return rules
}

func ruleKey(protocol, from, to, source string) string {
	if protocol == "-1" {
		return "all from " + source
	}
	return fmt.Sprintf("%s %s-%s from %s", protocol, from, to, source)
}

func ruleSources(rule *element) []*element {
	return slices.Concat(rule.find("ipRanges").Children, rule.find("ipv6Ranges").Children, rule.find("groups").Children)
}

func sourceText(source *element) string {
	return source.text("cidrIp") + source.text("cidrIpv6") + source.text("groupId")
}
