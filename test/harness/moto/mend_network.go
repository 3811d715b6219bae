package moto

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

func (m *mender) network(moto *relay, form url.Values) answer {
	var got answer
	switch form.Get("Action") {
	case "CreateLoadBalancer":
		got = m.createBalancer(moto, form)
	case "CreateTargetGroup":
		existing := moto.send(apiNetwork().form("DescribeTargetGroups", "Names.member.1", form.Get("Name")))
		got = createOnce(moto, form, "TargetGroup", existing.find("TargetGroups").Children)
	case "CreateListener":
		got = createListener(moto, form)
	case "ModifyListener":
		// moto modifies only to HTTP, HTTPS and TCP. The first two, which no NLB has, stand in.
		if standIn, ok := map[string]string{"TLS": "HTTPS", "UDP": "HTTP"}[form.Get("Protocol")]; ok {
			form.Set("Protocol", standIn)
		}
		got = moto.send(form)
	case "DescribeTargetGroups":
		got = m.describeTargetGroups(moto, form)
	default:
		got = moto.send(form)
	}
	if got.ok() {
		m.noteNetwork(form, got)
		m.completeNetwork(form.Get("Action"), got)
	}
	if got.ok() && m.limits.Lag > 0 {
		m.limits.drain(form, got)
	}
	return got
}

// createOnce answers a repeated create as AWS does: with the existing resource
// if the settings are equal, and otherwise with a refusal.
func createOnce(moto *relay, form url.Values, kind string, existing []*element) answer {
	if len(existing) == 0 {
		return moto.send(form)
	}
	for key := range form {
		if has := existing[0].text(key[strings.LastIndex(key, ".")+1:]); has != "" && has != form.Get(key) && !strings.HasPrefix(key, "SubnetMappings") {
			code := "Duplicate" + kind + "Name"
			if kind == "Listener" {
				code = "DuplicateListener"
			}
			return refusal(http.StatusBadRequest, code, "One already exists, with another "+key)
		}
	}
	return success(form.Get("Action"), branch(kind+"s", existing[0]))
}

func (m *mender) createBalancer(moto *relay, form url.Values) answer {
	form.Set("Scheme", cmp.Or(form.Get("Scheme"), "internet-facing"))
	existing := moto.send(apiNetwork().form("DescribeLoadBalancers", "Names.member.1", form.Get("Name")))
	got := createOnce(moto, form, "LoadBalancer", existing.find("LoadBalancers").Children)
	if !got.ok() || existing.ok() {
		return got
	}
	balancer := newNotes(form)
	for i, subnet := range members(form, "SubnetMappings.member.%d.SubnetId") {
		for _, field := range []string{"AllocationId", "PrivateIPv4Address"} {
			if value := form.Get(fmt.Sprintf("SubnetMappings.member.%d.%s", i+1, field)); value != "" {
				balancer.addresses[subnet] = leaf(field, value)
			}
		}
	}
	m.balancers[got.text("LoadBalancerArn")] = balancer
	return got
}

func createListener(moto *relay, form url.Values) answer {
	all := moto.send(apiNetwork().form("DescribeListeners", "LoadBalancerArn", form.Get("LoadBalancerArn")))
	samePort := slices.DeleteFunc(all.find("Listeners").Children, func(listener *element) bool {
		completeListener(listener)
		return listener.text("Port") != form.Get("Port")
	})
	return createOnce(moto, form, "Listener", samePort)
}

// describeTargetGroups lists a load balancer's groups by its listeners of now.
// moto goes by those that it ever created, and takes none for an error.
func (m *mender) describeTargetGroups(moto *relay, form url.Values) answer {
	balancer, ok := m.balancers[form.Get("LoadBalancerArn")]
	if !ok {
		return moto.send(form)
	}
	if len(balancer.targetGroups) == 0 {
		return success("DescribeTargetGroups", branch("TargetGroups"))
	}
	form.Del("LoadBalancerArn")
	for i, arn := range slices.Compact(slices.Sorted(maps.Values(balancer.targetGroups))) {
		form.Set(fmt.Sprintf("TargetGroupArns.member.%d", i+1), arn)
	}
	return moto.send(form)
}

func (m *mender) noteNetwork(form url.Values, got answer) {
	switch form.Get("Action") {
	case "DeleteLoadBalancer":
		m.forget(form.Get("LoadBalancerArn"))
	case "ModifyLoadBalancerAttributes":
		i := slices.Index(members(form, "Attributes.member.%d.Key"), "deletion_protection.enabled")
		if balancer, ok := m.balancers[form.Get("LoadBalancerArn")]; ok && i >= 0 {
			balancer.deletionProtection = members(form, "Attributes.member.%d.Value")[i] == "true"
		}
	case "SetSecurityGroups":
		if balancer, ok := m.balancers[form.Get("LoadBalancerArn")]; ok {
			balancer.securityGroups = members(form, "SecurityGroups.member.%d")
		}
	case "CreateListener", "ModifyListener":
		if balancer, ok := m.balancers[got.text("LoadBalancerArn")]; ok {
			balancer.targetGroups[got.text("ListenerArn")] = got.text("TargetGroupArn")
		}
	case "DeleteListener":
		for _, balancer := range m.balancers {
			delete(balancer.targetGroups, form.Get("ListenerArn"))
		}
	}
}

func (m *mender) completeNetwork(action string, got answer) {
	for _, balancer := range got.find("LoadBalancers").Children {
		m.completeBalancer(balancer)
	}
	for _, listener := range got.find("Listeners").Children {
		completeListener(listener)
	}
	switch action {
	case "CreateTargetGroup", "DescribeTargetGroups", "ModifyTargetGroup":
		for _, group := range got.find("TargetGroups").Children {
			group.set(list("LoadBalancerArns", m.usersOf(group.text("TargetGroupArn"))))
		}
	case "DescribeLoadBalancerAttributes":
		addDefault(got, "access_logs.s3.enabled", "false")
	case "DescribeTargetGroupAttributes":
		addDefault(got, "preserve_client_ip.enabled", "true")
		addDefault(got, "proxy_protocol_v2.enabled", "false")
	}
}

var classicDNSSuffix = regexp.MustCompile(`\.([a-z0-9-]+)\.elb\.amazonaws\.com$`)

func (m *mender) completeBalancer(description *element) {
	name := description.find("DNSName")
	name.Text = classicDNSSuffix.ReplaceAllString(name.Text, ".elb.$1.amazonaws.com")
	balancer, ok := m.balancers[description.text("LoadBalancerArn")]
	if !ok {
		return
	}
	for _, zone := range description.find("AvailabilityZones").Children {
		if address, ok := balancer.addresses[zone.text("SubnetId")]; ok {
			zone.set(branch("LoadBalancerAddresses", branch("member", address)))
		}
	}
}

func completeListener(listener *element) {
	protocol := listener.find("Protocol")
	protocol.Text = cmp.Or(map[string]string{"HTTPS": "TLS", "HTTP": "UDP"}[protocol.Text], protocol.Text)
	if protocol.Text != "TLS" {
		listener.remove("SslPolicy", "Certificates")
	}
}

func (m *mender) usersOf(targetGroup string) (arns []string) {
	for arn, balancer := range m.balancers {
		if slices.Contains(slices.Collect(maps.Values(balancer.targetGroups)), targetGroup) {
			arns = append(arns, arn)
		}
	}
	return arns
}

func addDefault(got answer, key, value string) {
	if attributes := got.find("Attributes"); !slices.Contains(attributes.texts("Key"), key) {
		attributes.Children = append(attributes.Children, branch("member", leaf("Key", key), leaf("Value", value)))
	}
}
