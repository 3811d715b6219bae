package nsx

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// admitted returns, for each virtual server, the ranges that NSX lets in, or "all".
func (f *fixture) admitted() (lines []string) {
	for _, server := range f.List(virtualServers.path) {
		line, list := "all", server.Child("access_list_control")
		for _, group := range f.List(groups.path) {
			if list.Text("enabled") == "true" && list.Text("action") == "ALLOW" && list.Text("group_path") == group.Text("path") {
				line = group.Items("expression")[0].Text("ip_addresses")
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestSourceRangesAreEnforced(t *testing.T) {
	f, service := newFixture(t), newService("web")
	for _, step := range []struct {
		field      []string
		annotation string
		want       string
	}{
		{[]string{" 192.0.2.7/24 ", "10.0.0.0/8", "2001:db8::/32"}, "172.16.0.0/12", `["10.0.0.0/8","192.0.2.0/24"]`},
		{nil, "172.16.0.0/12 , 10.0.0.0/8", `["10.0.0.0/8","172.16.0.0/12"]`},
		{nil, "", "all"},
		{[]string{"10.0.0.0/8", "::/0"}, "", `["10.0.0.0/8"]`},
		{[]string{"10.0.0.0/8", "0.0.0.0/0"}, "", "all"},
	} {
		service.Spec.LoadBalancerSourceRanges = step.field
		service.Annotations = map[string]string{v1.AnnotationLoadBalancerSourceRangesKey: step.annotation}
		f.ensure(service, owning(1))
		f.expect("admitted clients", f.admitted(), step.want, step.want)
		if step.want == "all" {
			f.expect("groups", f.show(groups.path, "id"))
		}
	}
}

func TestARestrictedServerIsNeverOpenNotEvenAsItGoes(t *testing.T) {
	f, service := newFixture(t), demanding()
	check := func(_ string, change func() error) error {
		err := change()
		if slices.Contains(f.admitted(), "all") {
			t.Errorf("a virtual server is open after %q", f.Writes())
		}
		return err
	}
	_, err := f.balancers.Ensure(t.Context(), service, owning(1), check)
	f.must(err)
	f.must(f.balancers.Delete(t.Context(), service, check))
	f.expect("what is left", f.allCounts(), nothing, "0 0")
}

func TestRangesThatCannotBeEnforcedGiveNoNewLoadBalancer(t *testing.T) {
	for cause, prepare := range map[string]func(*fixture, *v1.Service){
		"size DLB":      func(f *fixture, _ *v1.Service) { f.configure("SMALL", "DLB") },
		"the IP family": func(_ *fixture, s *v1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"::/0"} },
		"status 403":    func(f *fixture, _ *v1.Service) { f.forbid(groups.path) },
	} {
		f, service := newFixture(t), demanding()
		prepare(f, service)
		f.expect("the status", f.ensureFails(service, cause))
		f.expect("servers", f.admitted())
		f.delete(service)
		f.expect("what is left", f.counts(), nothing)
	}
}

func (f *fixture) forbid(collection string) {
	f.Proxy.Add(faultproxy.Rule{
		Match: func(c faultproxy.Call) bool { return strings.Contains(c.Path, collection) },
		Fault: faultproxy.Reply(http.StatusForbidden, "application/json", `{"error_code":401}`),
	})
}

func TestAnAdoptedLoadBalancerIsRestrictedInPlaceOrKeepsItsAddress(t *testing.T) {
	f := newFixture(t)
	address := f.seedAsTheStockCPI("stock", "kubernetes", untilServer)
	service := webService(address)
	f.forbid(groups.path)
	f.forbid(persistences.path)
	f.ensure(service, owning(1))
	f.expect("the inventory, with the stock CPI's role", f.inventory(), "shop/web true ["+address+"]")

	service.Spec.LoadBalancerSourceRanges = []string{"10.0.0.0/8"}
	f.expect("the status", f.ensureFails(service, "enforcing the source ranges"), address)
	f.Proxy.RemoveRules()
	f.ensure(service, owning(1))
	f.expect("servers", append(f.show(virtualServers.path, "id", "ip_address"), f.admitted()...), "stock "+address, `["10.0.0.0/8"]`)
}

func TestAnOperatorsAccessListAndProfileStay(t *testing.T) {
	f, service := newFixture(t), webService()
	f.ensure(service, owning(1))
	f.Put(groups.path+"/office", `{"expression":[{"ip_addresses":["10.1.0.0/16"]}]}`)
	f.Put(persistences.path+"/sticky", `{}`)
	f.Put(f.List(virtualServers.path)[0].Text("path"), `{"lb_persistence_profile_path":"`+persistences.path+`/sticky",`+
		`"access_list_control":{"action":"ALLOW","enabled":true,"group_path":"`+groups.path+`/office"}}`)
	service.Spec.Ports[0].NodePort = 31080
	f.ensure(service, owning(1))
	f.expect("the server", append(f.admitted(), f.show(virtualServers.path, "lb_persistence_profile_path")...), `["10.1.0.0/16"]`, persistences.path+"/sticky")
	f.delete(service)
	f.expect("what is left", f.allCounts(), nothing, "1 1")
}

func TestSessionAffinityIsHonoured(t *testing.T) {
	f, service := newFixture(t), newService("web")
	service.Spec.SessionAffinity = v1.ServiceAffinityClientIP
	f.ensure(service, owning(1))
	f.expect("profiles", f.show(persistences.path, "resource_type", "timeout"), "LBSourceIpPersistenceProfile 10800")
	service.Spec.SessionAffinityConfig = &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: ptr.To[int32](60)}}
	f.ensure(service, owning(1))
	f.expect("profiles", f.show(persistences.path, "timeout"), "60")
	profile := f.List(persistences.path)[0].Text("path")
	f.expect("servers", f.show(virtualServers.path, "lb_persistence_profile_path"), profile, profile)

	service.Spec.SessionAffinity = v1.ServiceAffinityNone
	f.ensure(service, owning(1))
	f.expect("servers and profiles", append(f.show(virtualServers.path, "lb_persistence_profile_path"), f.show(persistences.path, "id")...), "", "")
}

func TestHealthCheckNodePortIsHonoured(t *testing.T) {
	f, service := newFixture(t), newService("web")
	f.ensure(service, owning(1))
	service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyLocal, 32000
	f.ensure(service, owning(1))
	f.expect("monitors", f.show(monitors.path, "resource_type", "monitor_port", "request_url", "response_status_codes", "#port"),
		"LBHttpMonitorProfile 32000 /healthz [200] healthCheckNodePort")
	check := `["` + f.List(monitors.path)[0].Text("path") + `"]`
	f.expect("pools", f.show(pools.path, "active_monitor_paths"), check, check)

	service.Spec.ExternalTrafficPolicy, service.Spec.HealthCheckNodePort = v1.ServiceExternalTrafficPolicyCluster, 0
	f.ensure(service, owning(1))
	f.expect("monitors", f.show(monitors.path, "resource_type", "monitor_port"), "LBTcpMonitorProfile 30080")
}
