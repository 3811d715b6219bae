package vsphere

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/providers/vsphere/internal/nsx"
	"github.com/multiccm/multiccm/test/harness/nsxdouble"
)

func TestAFaultInAnNSXSectionTurnsOffNoMoreThanItMust(t *testing.T) {
	const (
		yaml = "global: {server: a, user: u, password: p}\nnsxt: {host: n, user: u, password: s3cret}\nroute: {routerPath: /infra/tier-1s/t}\n" +
			"loadBalancer: {size: small, lbServiceId: s, ipPoolName: p, tcpAppProfileName: t, udpAppProfilePath: /u, tags: {a: b}}\n" +
			"loadBalancerClass: {c: {ipPoolId: i}}\n"
		ini = "[Global]\nserver=a\nuser=u\npassword=p\n[NSXT]\nhost=n\nuser=u\npassword=s3cret\n[Route]\nrouter-path=/infra/tier-1s/t\n" +
			"[LoadBalancer]\nsize=SMALL\ntier1-gateway-path=/g\ntcp-app-profile-name=t\nudp-app-profile-name=u\ntags={}\n[LoadBalancerClass \"default\"]\nip-pool-id=i\n"
		all, routes, balancers = "nsx", "nsx-routes", "nsx-load-balancers"
	)
	for _, tc := range []struct{ config, old, new, off, cause string }{
		{yaml, "", "", "", ""},
		{ini, "", "", "", ""},
		{yaml, "host: n", "host: 'http://n'", all, "nsxt.host"},
		{yaml, "host: n", "host: n, insecureFlag: maybe", all, "nsxt.insecureFlag"},
		{yaml, ", password: s3cret", "", all, "nsxt.user: and a password are needed"},
		{yaml, "host: n", "host: n, secretName: absent, secretNamespace: ns", all, "nsxt.secretName"},
		{yaml, "host: n", "host: n, vmcAccessToken: s3cret", all, "nsxt.vmcAuthHost"},
		{ini, "host=n", "host=n\nca-file=/nonexistent", all, "NSXT.ca-file"},
		{ini, "host=n", "host=n\nclient-auth-key-file=/dev/null", all, "NSXT.client-auth-cert-file: is needed"},
		{yaml, "tier-1s", "tier-0s", routes, "route.routerPath"},
		{yaml, "route: {routerPath: /infra/tier-1s/t}", "route: yes", routes, "route: line 3"},
		{yaml, "small", "tiny", balancers, "loadBalancer.size: must be one of SMALL"},
		{yaml, "lbServiceId: s, ", "", balancers, "loadBalancer.tier1GatewayPath"},
		{yaml, "ipPoolName: p", "ipPoolName: p, ipPoolId: i", balancers, "exclude each other"},
		{yaml, "{ipPoolId: i}", "[i]", balancers, "loadBalancerClass"},
		{yaml, "{a: b}", "{a: " + strings.Repeat("b", 257) + "}", balancers, `loadBalancer.tags: "a" is too long`},
		{yaml, "{a: b}", "{" + strings.Join(strings.Split("abcdefghijklmnopqrstuvwxz", ""), ": v, ") + ": v}", balancers, "24 entries"},
		{ini, "tags={}", "tags=a", balancers, "LoadBalancer.tags"},
		{ini, "udp-app-profile-name=u\n", "", balancers, "LoadBalancer.udp-app-profile-name"},
		{ini, "ip-pool-id=i", "ip-pool-id", balancers, `LoadBalancerClass "default".ip-pool-id`},
	} {
		r := newRig(t, strings.Replace(tc.config, tc.old, tc.new, 1))
		disabled := r.shard.Disabled()
		_, hasRoutes := r.Routes()
		_, hasBalancers := r.LoadBalancers()
		if off := strings.Join(slices.Collect(maps.Keys(disabled)), ","); off != tc.off || len(r.shard.Warnings()) > 0 ||
			hasRoutes != (off != all && off != routes) || hasBalancers != (off != all && off != balancers) {
			t.Errorf("%q: disabled %v, warned %q, routes %t, load balancers %t", tc.new, disabled, r.shard.Warnings(), hasRoutes, hasBalancers)
		} else if cause := disabled[off]; cause != nil && (!strings.Contains(cause.Error(), tc.cause) || strings.Contains(cause.Error(), "s3cret")) {
			t.Errorf("%q: the cause is %q, want %q and no secret", tc.new, cause, tc.cause)
		}
	}
}

func TestAnNSXLoginWithoutAFeatureGetsAWarning(t *testing.T) {
	r := newRig(t, "global: {server: a, user: u, password: p}\nnsxt: {host: n}")
	if warnings := r.shard.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "nsxt: has no effect") || len(r.Endpoints()) != 1 {
		t.Errorf("got the warnings %q and the endpoints %q", warnings, r.Endpoints())
	}
}

func TestAFaultyNSXSectionKeepsItsPreviousSettingsOnAReload(t *testing.T) {
	double := nsxdouble.NewForTest(t)
	good := "global: {server: 'localhost', user: u, password: p}\n" + double.Config()
	open := func(config string, previous providers.Backend) (providers.Backend, *providertest.Shard) {
		path := filepath.Join(t.TempDir(), "vsphere.conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		shard := providertest.NewOptions(t, path)
		shard.Options.Previous = previous
		return shard.Open(Type()), shard
	}
	current, _ := open(good, nil)
	withoutClasses, _, _ := strings.Cut(good, "loadBalancerClass")
	for _, tc := range []struct{ config, old, new, kept string }{
		{good, "SMALL", "SMAL", "nsx-load-balancers"},
		{good, "routerPath: /infra/tier-1s", "routerPath: /infra/tier-1", "nsx-routes"},
		{good, "routerPath", "routrPath", "nsx-routes"},
		{good, "insecureFlag: true", "insecureFlag: ture", "nsx"},
		{withoutClasses, "loadBalancer:", "loadBalancr:", "nsx-load-balancers"},
	} {
		previous := current
		var shard *providertest.Shard
		current, shard = open(strings.Replace(tc.config, tc.old, tc.new, 1), previous)
		if err := previous.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		routes, hasRoutes := current.(providers.RouteProvider).Routes()
		balancers, hasBalancers := current.(providers.LoadBalancerProvider).LoadBalancers()
		if !hasRoutes || !hasBalancers || len(shard.Disabled()) > 0 || !strings.Contains(strings.Join(shard.Warnings(), "\n"), tc.kept+" keeps its previous") {
			t.Fatalf("%q: routes %t, load balancers %t, disabled %v, warned %q", tc.new, hasRoutes, hasBalancers, shard.Disabled(), shard.Warnings())
		}
		_, routesErr := routes.Tables(t.Context())
		_, balancersErr := balancers.(providers.Inventory).List(t.Context())
		if err := errors.Join(routesErr, balancersErr); err != nil {
			t.Errorf("%q: %v", tc.new, err)
		}
	}

	withoutBalancers, _, _ := strings.Cut(good, "loadBalancer")
	current, _ = open(withoutBalancers, current)
	if _, has := current.(providers.LoadBalancerProvider).LoadBalancers(); has {
		t.Error("a section that was removed still serves")
	}

	t.Log("A reload does not repeat a rejected password.")
	double.SetPassword("rotated")
	double.Proxy.ResetCalls()
	for range 2 {
		current, _ = open(good, current)
		if err := current.(nsx.Holder).NSX().Probe(t.Context()); !errors.Is(err, providers.ErrRejected) || double.Proxy.Count() != 1 {
			t.Errorf("got %v after %d requests", err, double.Proxy.Count())
		}
	}
}
