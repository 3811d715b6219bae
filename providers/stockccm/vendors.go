package stockccm

import (
	"cmp"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers/stockccm/internal/gateway"
)

// allowance is a request that one vendor's CCM makes besides those for Nodes, Services
// and Events. The chart's _stock.tpl grants the same.
type allowance struct {
	group, resource string
	verbs           []string

	// object is NAMESPACE/NAME, or empty for any.
	object string

	// namedBy, if set, returns the objects that a Service names. Only those are allowed.
	namedBy func(*v1.Service) []string
}

// allowances returns those of the program's vendor.
func (p *program) allowances() []allowance {
	watch := []string{"list", "watch"}
	switch p.vendor {
	case "azure":
		all := []allowance{
			{group: "discovery.k8s.io", resource: "endpointslices", verbs: watch},
			{group: "coordination.k8s.io", resource: "leases", verbs: []string{"get", "create", "update"}, object: "kube-system/aks-managed-resource-locker"},
			{resource: "namespaces", verbs: []string{"get"}, namedBy: func(s *v1.Service) []string { return []string{s.Namespace + "/" + s.Namespace} }},
		}
		if name, given := p.Command.Flag("cloud-config-secret-name"); given {
			namespace, _ := p.Command.Flag("cloud-config-secret-namespace")
			all = append(all, allowance{resource: "secrets", verbs: []string{"get", "list", "watch"}, object: cmp.Or(namespace, "kube-system") + "/" + name})
		}
		return all
	case "gce":
		return []allowance{{resource: "configmaps", verbs: []string{"get", "list", "watch", "create"}, object: "kube-system/ingress-uid"}}
	case "oci":
		return []allowance{
			{resource: "serviceaccounts", verbs: watch},
			{resource: "serviceaccounts/token", verbs: []string{"create"}, namedBy: ociServiceAccount},
			{resource: "secrets", verbs: []string{"get"}, namedBy: ociSecrets},
		}
	}
	return nil
}

func ociServiceAccount(service *v1.Service) []string {
	return []string{service.Namespace + "/" + service.Annotations["oci.oraclecloud.com/workload-service-account"]}
}

// ociSecrets returns the Service's TLS Secrets. Each is named as [NAMESPACE/]NAME.
func ociSecrets(service *v1.Service) []string {
	var secrets []string
	for _, key := range []string{"tls-secret", "tls-backendset-secret"} {
		name := service.Annotations["service.beta.kubernetes.io/oci-load-balancer-"+key]
		if !strings.Contains(name, "/") {
			name = service.Namespace + "/" + name
		}
		secrets = append(secrets, name)
	}
	return secrets
}

// allows reports whether a request may reach the API server. services are those that the child sees.
func (p *program) allows(r gateway.Request, services *gateway.Store[*v1.Service]) bool {
	if !r.IsResourceRequest {
		return false
	}
	name := r.Name
	if r.Verb == "create" && r.Subresource == "" {
		name = r.CreatedName()
	}
	object := r.Namespace + "/" + name
	return slices.ContainsFunc(p.allowances(), func(a allowance) bool {
		switch {
		case a.group != r.APIGroup || a.resource != r.FullResource() || !slices.Contains(a.verbs, r.Verb):
			return false
		case a.namedBy != nil:
			seen, _ := services.List()
			return name != "" && slices.ContainsFunc(seen, func(s *v1.Service) bool { return slices.Contains(a.namedBy(s), object) })
		case name == "" && (r.Verb == "list" || r.Verb == "watch") && path.Dir(a.object) == r.Namespace:
			r.Name = path.Base(a.object) // GCE's CCM watches all ConfigMaps of the namespace for the sake of one.
			return true
		}
		return a.object == "" || a.object == object
	})
}
