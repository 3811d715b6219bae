package vsphere

import (
	"maps"
	"slices"
	"strings"
	"testing"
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
