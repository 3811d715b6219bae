package moto

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

func (m *mender) classic(moto *relay, form url.Values) answer {
	action, name := form.Get("Action"), form.Get("LoadBalancerName")
	balancer, exists := m.balancers[name]
	switch {
	case action == "DeleteLoadBalancer":
		m.forget(name)
		return moto.send(form)
	case name != "" && !exists && action != "CreateLoadBalancer":
		// moto crashes on most calls for a load balancer that is gone.
		return refusal(http.StatusBadRequest, "LoadBalancerNotFound", "There is no ACTIVE Load Balancer named '"+name+"'")
	case action == "DeleteLoadBalancerListeners":
		return deleteClassicListeners(moto, form)
	case action == "ModifyLoadBalancerAttributes":
		addClassicDefaults(form)
	}

	got := moto.send(form)
	if !got.ok() {
		return got
	}
	switch action {
	case "CreateLoadBalancer":
		m.balancers[name] = newNotes(form)
		m.balancers[name].noteListeners(form)
	case "CreateLoadBalancerListeners":
		balancer.noteListeners(form)
	case "ApplySecurityGroupsToLoadBalancer":
		balancer.securityGroups = members(form, "SecurityGroups.member.%d")
	case "SetLoadBalancerPoliciesForBackendServer":
		balancer.backendPolicies[form.Get("InstancePort")] = members(form, "PolicyNames.member.%d")
	case "DescribeLoadBalancers":
		for _, description := range got.find("LoadBalancerDescriptions").Children {
			if balancer, ok := m.balancers[description.text("LoadBalancerName")]; ok {
				balancer.completeClassic(description)
			}
		}
	}
	return got
}

// addClassicDefaults fills in what AWS documents for a feature that is turned on without details.
func addClassicDefaults(form url.Values) {
	for _, d := range []struct{ feature, field, value string }{{"AccessLog", "EmitInterval", "60"}, {"ConnectionDraining", "Timeout", "300"}} {
		prefix := "LoadBalancerAttributes." + d.feature + "."
		if form.Get(prefix+"Enabled") == "true" && !form.Has(prefix+d.field) {
			form.Set(prefix+d.field, d.value)
		}
	}
}

// deleteClassicListeners deletes one at a time: given several, moto keeps them all.
func deleteClassicListeners(moto *relay, form url.Values) answer {
	action := form.Get("Action")
	for _, port := range members(form, "LoadBalancerPorts.member.%d") {
		got := moto.send(apiClassic().form(action, "LoadBalancerName", form.Get("LoadBalancerName"), "LoadBalancerPorts.member.1", port))
		if !got.ok() {
			return got
		}
	}
	return success(action)
}

func (n *notes) noteListeners(form url.Values) {
	for i, port := range members(form, "Listeners.member.%d.LoadBalancerPort") {
		n.instanceProtocols[port] = strings.ToUpper(form.Get(fmt.Sprintf("Listeners.member.%d.InstanceProtocol", i+1)))
	}
}

func (n *notes) completeClassic(description *element) {
	for _, entry := range description.find("ListenerDescriptions").Children {
		listener := entry.find("Listener")
		protocol := cmp.Or(n.instanceProtocols[listener.text("LoadBalancerPort")], listener.text("Protocol"))
		listener.set(leaf("InstanceProtocol", protocol))
	}

	backends := branch("BackendServerDescriptions")
	for _, port := range slices.Sorted(maps.Keys(n.backendPolicies)) {
		if policies := n.backendPolicies[port]; len(policies) > 0 {
			backends.Children = append(backends.Children, branch("member", leaf("InstancePort", port), list("PolicyNames", policies)))
		}
	}
	description.set(backends)

	// moto lists an instance as often as it was registered.
	instances := branch("Instances")
	for _, id := range slices.Compact(slices.Sorted(slices.Values(description.find("Instances").texts("InstanceId")))) {
		instances.Children = append(instances.Children, branch("member", leaf("InstanceId", id)))
	}
	description.set(instances)

	if description.find("HealthCheck").text("Target") == "" {
		description.set(branch("HealthCheck",
			leaf("Target", "TCP:"+description.find("ListenerDescriptions").text("InstancePort")),
			leaf("Interval", "30"), leaf("Timeout", "5"), leaf("HealthyThreshold", "10"), leaf("UnhealthyThreshold", "2")))
	}
}
