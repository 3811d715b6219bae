package model

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
	"github.com/multiccm/multiccm/test/harness/golden"
)

const referenceHead = `# AWS load balancer annotations

` + golden.Note + `

Each key begins with %#q.
[AWS load balancers](../backends/aws-load-balancers.md) describes the behaviour around them.

Lists are comma-separated. Spaces round a value or a comma do not count, nor does the
letter case of a fixed word. In a list of pairs, a bare key has an empty value, and
whatever follows a second equals sign is dropped.

A value that is not allowed raises a Warning Event, and nothing but the targets changes
until it is mended. An annotation that has no effect raises one too, while the others
apply. That covers a key for the other kind, an unknown key with this prefix, and an
unknown target group attribute.

| Key | Kind | Values | Default | Meaning |
|---|---|---|---|---|
`

const referenceProtocols = `
## Protocols

Each cell shows the protocol of the listener, and that between it and the node port.

| backend-protocol | Classic | Classic with certificate | Network | Network with certificate |
|---|---|---|---|---|
`

const referenceHealth = `
## Health check defaults

"Shared" is the setting ClusterServiceLoadBalancerHealthProbeMode, which applies to the
traffic policy Cluster. Annotations override its protocol, port and path on a Classic load
balancer, and not on a Network one. A Classic TCP check uses SSL if backend-protocol is
https or ssl.

| Kind | Traffic policy | Protocol | Port | Path | Interval | Healthy | Unhealthy |
|---|---|---|---|---|---|---|---|
`

func TestTheAnnotationReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	fmt.Fprintf(&page, referenceHead, Prefix)
	for _, a := range annotations() {
		kind := cmp.Or(string(a.only), "both")
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s | %s |\n", a.key, kind, a.values, cmp.Or(a.fallback, "none"), a.meaning)
	}
	page.WriteString(referenceProtocols + protocolRows(t) + referenceHealth + healthRows(t))
	golden.Expect(t, "docs/reference/annotations.md", page.String())
}

func protocolRows(t *testing.T) (rows string) {
	for _, backend := range []string{"tcp", "ssl", "http", "https"} {
		rows += "| `" + backend + "` |"
		for _, column := range []string{"", "ssl-cert=c", "type=nlb", "type=nlb;ssl-cert=c"} {
			l := input{annotations: column + ";backend-protocol=" + backend}.valid(t).Listeners[0]
			rows += fmt.Sprintf(" %s, %s |", l.Protocol, l.NodeProtocol)
		}
		rows += "\n"
	}
	return rows
}

func healthRows(t *testing.T) (rows string) {
	ports := strings.NewReplacer("30080", "the first node port", "32000", "`healthCheckNodePort`", TrafficPort, "each node port")
	for _, kind := range []string{"type=", "type=nlb"} {
		for _, policy := range []struct {
			name     string
			edit     func(*v1.Service)
			settings config.LoadBalancers
		}{
			{name: "Cluster"},
			{name: "Cluster, Shared", settings: config.LoadBalancers{ProbeMode: config.ProbeShared, SharedProbePort: 10256, SharedProbePath: "/healthz"}},
			{name: "Local", edit: local},
		} {
			lb := input{kind, policy.edit, policy.settings}.valid(t)
			c := lb.Health
			rows += fmt.Sprintf("| %s | %s | %s | %s | %s | %d | %d | %d |\n", lb.Kind, policy.name, c.Protocol, ports.Replace(c.Port), c.Path, c.Interval, c.Healthy, c.Unhealthy)
		}
	}
	return rows
}
