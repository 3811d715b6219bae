package classic

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/subnets"
)

type subnetMove struct {
	subnet string
	attach bool
}

// planSubnets orders the subnet changes zone by zone, new zones first, because a
// load balancer can have neither two subnets in one zone nor none at all.
func planSubnets(all subnets.All, have, want []string) []subnetMove {
	leaving := sets.List(sets.New(have...).Delete(want...))
	var gains, swaps []subnetMove
	for _, id := range sets.List(sets.New(want...).Delete(have...)) {
		i := slices.IndexFunc(leaving, func(old string) bool { return all.Get(old).Zone == all.Get(id).Zone })
		if i < 0 {
			gains = append(gains, subnetMove{subnet: id, attach: true})
			continue
		}
		swaps = append(swaps, subnetMove{subnet: leaving[i]}, subnetMove{subnet: id, attach: true})
		leaving = slices.Delete(leaving, i, i+1)
	}
	moves := slices.Concat(gains, swaps)
	for _, id := range leaving {
		moves = append(moves, subnetMove{subnet: id})
	}
	return moves
}

// planListeners returns the listeners to remove and to add. One that differs is
// replaced, as the API can modify only a listener's certificate.
func planListeners(have []types.ListenerDescription, want []model.Listener) (remove []int32, add []model.Listener) {
	add = slices.Clone(want)
	for _, description := range have {
		if i := slices.IndexFunc(add, func(l model.Listener) bool { return matches(description, l) }); i >= 0 {
			add = slices.Delete(add, i, i+1)
		} else if description.Listener != nil {
			remove = append(remove, description.Listener.LoadBalancerPort)
		}
	}
	slices.Sort(remove)
	return remove, add
}

func matches(description types.ListenerDescription, want model.Listener) bool {
	l := description.Listener
	return l != nil && l.LoadBalancerPort == want.Port && aws.ToInt32(l.InstancePort) == want.NodePort &&
		strings.EqualFold(aws.ToString(l.Protocol), want.Protocol) &&
		strings.EqualFold(aws.ToString(l.InstanceProtocol), want.NodeProtocol) &&
		strings.EqualFold(aws.ToString(l.SSLCertificateId), want.Certificate)
}

// onlyCertificateDiffers reports whether a TLS listener would match with another certificate.
func onlyCertificateDiffers(have []types.ListenerDescription, want model.Listener) bool {
	return want.Certificate != "" && slices.ContainsFunc(have, func(d types.ListenerDescription) bool {
		withPresent := want
		withPresent.Certificate = aws.ToString(orZero(d.Listener).SSLCertificateId)
		return matches(d, withPresent)
	})
}

// portsWithoutPolicy returns the TLS ports that will lack the policy after the
// listeners are synced.
func portsWithoutPolicy(have []types.ListenerDescription, want []model.Listener, policy string) []int32 {
	var ports []int32
	for _, l := range want {
		bound := slices.ContainsFunc(have, func(d types.ListenerDescription) bool { return matches(d, l) && slices.Contains(d.PolicyNames, policy) })
		if l.Certificate != "" && !bound {
			ports = append(ports, l.Port)
		}
	}
	return ports
}

// planProxyProtocol returns the node ports to turn the PROXY protocol on and off for.
func planProxyProtocol(have []types.BackendServerDescription, want *model.LoadBalancer) (on, off []int32) {
	enabled, wanted := sets.New[int32](), sets.New[int32]()
	for _, backend := range have {
		if slices.Contains(backend.PolicyNames, proxyPolicy) {
			enabled.Insert(aws.ToInt32(backend.InstancePort))
		}
	}
	if want.ProxyProtocol {
		for _, l := range want.Listeners {
			wanted.Insert(l.NodePort)
		}
	}
	return sets.List(wanted.Difference(enabled)), sets.List(enabled.Difference(wanted))
}

// attributesMatch reports whether the attributes are as wanted. It ignores the
// details of a disabled feature, which AWS does not report.
func attributesMatch(have *types.LoadBalancerAttributes, want model.Attributes) bool {
	if have == nil {
		return false
	}
	log, draining := orZero(have.AccessLog), orZero(have.ConnectionDraining)
	logMatches := aws.ToString(log.S3BucketName) == want.LogBucket && aws.ToString(log.S3BucketPrefix) == want.LogPrefix && aws.ToInt32(log.EmitInterval) == want.LogInterval
	return orZero(have.CrossZoneLoadBalancing).Enabled == want.CrossZone &&
		aws.ToInt32(orZero(have.ConnectionSettings).IdleTimeout) == want.IdleTimeout &&
		log.Enabled == want.Log && (!want.Log || logMatches) &&
		draining.Enabled == want.Draining && (!want.Draining || aws.ToInt32(draining.Timeout) == want.DrainingTimeout)
}

func healthTarget(check model.HealthCheck) string {
	return check.Protocol + ":" + check.Port + check.Path
}

func healthMatches(have *types.HealthCheck, want model.HealthCheck) bool {
	check := orZero(have)
	protocol, rest, _ := strings.Cut(aws.ToString(check.Target), ":")
	return strings.EqualFold(protocol, want.Protocol) && rest == want.Port+want.Path &&
		aws.ToInt32(check.Interval) == want.Interval && aws.ToInt32(check.Timeout) == want.Timeout &&
		aws.ToInt32(check.HealthyThreshold) == want.Healthy && aws.ToInt32(check.UnhealthyThreshold) == want.Unhealthy
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
