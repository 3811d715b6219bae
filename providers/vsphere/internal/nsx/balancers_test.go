package nsx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestLifeOfALoadBalancer(t *testing.T) {
	f, service := newFixture(t), newService("web")
	address := f.ensure(service, owning(1, 2))
	const tagged = "vsphere-cloud-controller-manager kubernetes shop/web"
	f.expect("LB services", f.show(lbServices.path, "display_name", "size", "enabled", "connectivity_path", "#owner", "#cluster"),
		"cluster:kubernetes SMALL true /infra/tier-1s/t1 vsphere-cloud-controller-manager kubernetes")
	f.expect("monitors", f.show(monitors.path, "display_name", "resource_type", "monitor_port", "#owner", "#cluster", "#service", "#port"),
		"cluster:kubernetes:shop/web:30080 LBTcpMonitorProfile 30080 "+tagged+" TCP/80")
	f.expect("pools", f.show(pools.path, "#port", "display_name", "snat_translation", "@members"),
		`TCP/80 cluster:kubernetes:shop/web {"type":"LBSnatAutoMap"} [10.0.0.1 10.0.0.2]`,
		`UDP/53 cluster:kubernetes:shop/web {"type":"LBSnatAutoMap"} [10.0.0.1 10.0.0.2]`)
	f.expect("servers", f.show(virtualServers.path, "ports", "default_pool_member_ports", "ip_address", "application_profile_path", "#ippoolid", "#lbclass"),
		`["53"] ["30053"] `+address+` /infra/lb-app-profiles/fast-udp pool-1 default`,
		`["80"] ["30080"] `+address+` /infra/lb-app-profiles/fast-tcp pool-1 default`)
	f.expect("allocations", f.show(allocationsOf("pool-1").path, "#owner", "#cluster", "#service"), tagged)

	f.Proxy.ResetCalls()
	service.Annotations = map[string]string{classAnnotation: "internal"}
	f.expect("the address", []string{f.ensure(service, owning(1, 2))}, address)
	f.expect("writes for a changed class", f.Writes())

	service.Spec.Ports = []v1.ServicePort{{Protocol: v1.ProtocolTCP, Port: 80, NodePort: 31080}, {Protocol: v1.ProtocolTCP, Port: 443, NodePort: 30443}}
	f.ensure(service, owning(1, 2))
	f.must(f.balancers.UpdateTargets(t.Context(), service, providers.Targets{Owned: nodes(3), Undecided: nodes(2, 4)}, f.apply))
	f.expect("monitors", f.show(monitors.path, "#port", "monitor_port"), "TCP/443 30443", "TCP/80 31080")
	f.expect("pools", f.show(pools.path, "#port", "@members"), "TCP/443 [10.0.0.2 10.0.0.3]", "TCP/80 [10.0.0.2 10.0.0.3]")

	other := newService("other")
	other.Annotations = service.Annotations
	f.ensure(other, owning(1))
	f.must(f.balancers.Delete(t.Context(), service, f.apply))
	f.expect("what the other Service keeps", f.counts(), "[1 2 2 1 0 1]")
	f.must(f.balancers.Delete(t.Context(), other, f.apply))
	f.expect("what is left", f.counts(), nothing)
}

func TestSettingsReachTheObjects(t *testing.T) {
	f := newFixture(t)
	f.Put("/infra/lb-services/given", `{"connectivity_path":"/infra/tier-1s/t1"}`)
	f.configure("size: SMALL", "lbServiceId: given, snatDisabled: true, tags: {owner: me, team: a}")
	f.ensure(newService("web"), owning(1))
	f.expect("pools", slices.Compact(f.show(pools.path, "snat_translation", "#owner", "#team")), `{"type":"LBSnatDisabled"} me a`)
	f.expect("servers", slices.Compact(f.show(virtualServers.path, "lb_service_path")), "/infra/lb-services/given")
	f.must(f.balancers.Delete(t.Context(), newService("web"), f.apply))
	f.expect("what is left", f.counts(), "[1 0 0 0 0 0]")
}

func TestRefusalsComeBeforeAnyChange(t *testing.T) {
	f := newFixture(t)
	for want, edit := range map[string]func(*v1.Service){
		`class: "gold" is none of the classes default, internal`: func(s *v1.Service) { s.Annotations = map[string]string{classAnnotation: "gold"} },
		"spec.ports[1].protocol: NSX takes TCP and UDP":          func(s *v1.Service) { s.Spec.Ports[1].Protocol = v1.ProtocolSCTP },
		"spec.ports[0].nodePort":                                 func(s *v1.Service) { s.Spec.Ports[0].NodePort = 0 },
		`spec.loadBalancerIP: "1.2.3" must be one IP address`:    func(s *v1.Service) { s.Spec.LoadBalancerIP = "1.2.3" },
		`load-balancer-source-ranges: " office" must be a CIDR`: func(s *v1.Service) {
			s.Annotations = map[string]string{v1.AnnotationLoadBalancerSourceRangesKey: "10.0.0.0/8, office"}
		},
		`0 objects in /infra/lb-app-profiles are named "udb"`: func(*v1.Service) {},
	} {
		service := newService("web")
		edit(service)
		f.configure("udpAppProfileName: udp", "udpAppProfileName: udb")
		_, err := f.balancers.Ensure(t.Context(), service, owning(1), f.apply)
		f.expectError(err, want)
	}
	f.expect("writes", f.Writes())
}

func TestAFailureAtEachCallConvergesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	f, service := newFixture(t), newService("web")
	for skip, hit := 0, true; hit; skip++ {
		hit = false
		for _, step := range []struct {
			want string
			run  func() error
		}{
			{"[1 2 2 1 1 0]", func() error { _, err := f.balancers.Ensure(t.Context(), service, owning(1), f.apply); return err }},
			{nothing, func() error { return f.balancers.Delete(t.Context(), service, f.apply) }},
		} {
			// The call takes effect, and its answer is lost.
			rule := f.Proxy.Add(faultproxy.Rule{Skip: skip, Count: 1, Fault: faultproxy.RewriteResponse(func(response *http.Response, _ []byte) []byte {
				response.StatusCode = http.StatusBadGateway
				return nil
			})})
			err := step.run()
			rule.Remove()
			hit = hit || rule.Hits() > 0
			if (err != nil) != (rule.Hits() > 0) {
				t.Errorf("call %d failed %d times, and the error is %v", skip, rule.Hits(), err)
			}
			f.must(step.run())
			f.expect(fmt.Sprint("after a failure of call ", skip), f.counts(), step.want)
		}
	}
}

func TestAnObjectThatChangesUnderAnUpdateIsReadAgain(t *testing.T) {
	f, service := newFixture(t), newService("web")
	service.Spec.Ports = service.Spec.Ports[:1]
	f.ensure(service, owning(1))
	f.Proxy.Add(faultproxy.Rule{Count: 1, Match: func(c faultproxy.Call) bool { return c.Method == http.MethodPut },
		Fault: faultproxy.EditRequest(func(_ *http.Request, body []byte) []byte {
			f.Put(f.List(pools.path)[0].Text("path"), `{"algorithm":"IP_HASH"}`)
			return body
		})})
	f.must(f.balancers.UpdateTargets(t.Context(), service, owning(2), f.apply))
	f.expect("the pool", f.show(pools.path, "algorithm", "@members"), "IP_HASH [10.0.0.2]")
}

func TestEveryAnswerThatMeansAStaleRevisionIsRetried(t *testing.T) {
	f, service := newFixture(t), webService()
	f.ensure(service, owning(1))
	for i, answer := range []struct {
		status int
		body   string
	}{
		{http.StatusConflict, `{}`},
		{http.StatusBadRequest, `{"error_code":500087}`},
		{http.StatusBadRequest, `{"error_code":1,"related_errors":[{"error_code":500232}]}`},
	} {
		f.Proxy.Add(faultproxy.Rule{Count: 1, Match: writeTo(pools.path), Fault: faultproxy.Reply(answer.status, "application/json", answer.body)})
		f.must(f.balancers.UpdateTargets(t.Context(), service, owning(2+i), f.apply))
	}
}

func TestServicesThatComeTogetherShareOneLBService(t *testing.T) {
	f := newFixture(t)
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			service := newService(fmt.Sprint("web-", i))
			err := errListChanged
			for errors.Is(err, errListChanged) {
				_, err = f.balancers.Ensure(t.Context(), service, owning(1), direct)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	f.expect("objects", f.counts(), "[1 12 12 6 6 0]")
}

func TestADryRunDescribesTheSameChanges(t *testing.T) {
	f, service := newFixture(t), newService("web")
	for _, run := range []func(providers.Apply) error{
		func(apply providers.Apply) error {
			_, err := f.balancers.Ensure(t.Context(), service, owning(1), apply)
			return err
		},
		func(apply providers.Apply) error { return f.balancers.Delete(t.Context(), service, apply) },
	} {
		var planned []string
		f.changes = nil
		f.Proxy.ResetCalls()
		f.must(run(func(description string, _ func() error) error { planned = append(planned, description); return nil }))
		f.expect("writes", f.Writes())
		f.must(run(f.apply))
		f.expect("changes", f.changes, planned...)
		if len(planned) != 7 || len(f.Writes()) != 7 {
			t.Errorf("planned %q, and wrote %q", planned, f.Writes())
		}
	}
}

func TestAClassTakesItsProfilesFromTheDefaultClassAndItsPoolFromTheSection(t *testing.T) {
	f, service := newFixture(t), webService()
	f.Put(appProfiles.path+"/slow", `{"display_name":"slow","resource_type":"LBFastTcpProfile"}`)
	f.configure("{internal: {ipPoolId: pool-2}}", "{internal: {}, default: {ipPoolId: pool-2, tcpAppProfileName: slow}}")
	service.Annotations = map[string]string{classAnnotation: "internal"}
	f.ensure(service, owning(1))
	f.expect("servers", f.show(virtualServers.path, "application_profile_path", "#ippoolid"), "/infra/lb-app-profiles/slow pool-1")
}

func TestAHangingCallDelaysNoOtherService(t *testing.T) {
	for _, hanging := range []string{virtualServers.path, lbServices.path} {
		t.Run(hanging, func(t *testing.T) {
			f := newFixture(t)
			f.hang(writeTo(hanging), func(ctx context.Context) { _, _ = f.balancers.Ensure(ctx, newService("created"), owning(1), direct) })
			deleted, other := newService("deleted"), newService("other")
			f.ensure(deleted, owning(1))
			f.hang(writeTo(hanging), func(ctx context.Context) { _ = f.balancers.Delete(ctx, deleted, direct) })
			f.ensure(other, owning(1))
			f.delete(other)
			inFlight := filter(f.Proxy.Calls(), func(c faultproxy.Call) bool { return c.Completed.IsZero() && writeTo(hanging)(c) && !c.Forwarded })
			if len(inFlight) != 2 {
				t.Errorf("%d calls still hang, so the other Service has waited for one", len(inFlight))
			}
		})
	}
}

func TestTheLBServiceMayComeAndGoUnderASync(t *testing.T) {
	f, first, second := newFixture(t), newService("first"), newService("second")
	meanwhile := func(collection string, change func()) {
		f.Proxy.Add(faultproxy.Rule{Count: 1, Match: writeTo(collection), Fault: faultproxy.EditRequest(func(_ *http.Request, body []byte) []byte {
			change()
			return body
		})})
	}
	f.ensure(first, owning(1))
	meanwhile(monitors.path, func() { f.delete(first) })
	f.ensure(second, owning(1))
	f.expect("objects", f.counts(), "[1 2 2 1 1 0]")

	meanwhile(lbServices.path, func() { f.ensure(newService("third"), owning(1)) })
	f.must(f.balancers.Delete(t.Context(), second, direct))
	f.expect("objects", f.counts(), "[1 2 2 1 1 0]")
}
