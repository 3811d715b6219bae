package model

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

func (r *reader) healthCheck(service *v1.Service, firstNodePort int32, settings Settings) HealthCheck {
	var check HealthCheck
	if r.kind == Classic {
		check = r.classicCheck(service, firstNodePort, settings)
	} else {
		check = r.networkCheck(service, settings)
	}
	check.Interval = r.number(keyHealthInterval, 5, 300, check.Interval)
	check.Healthy = r.number(keyHealthy, 2, 10, check.Healthy)
	check.Unhealthy = r.number(keyUnhealthy, 2, 10, check.Unhealthy)
	check.Timeout = r.number(keyHealthTimeout, 2, 60, check.Timeout)
	if check.Path == "" && r.values[keyHealthPath] != "" {
		r.ignored(keyHealthPath, "the health check is over "+check.Protocol)
	}
	if check.Timeout >= check.Interval {
		r.invalid(keyHealthTimeout)
	}
	return check
}

// classicCheck returns a Classic load balancer's health check. Annotations override
// the shared probe.
func (r *reader) classicCheck(service *v1.Service, firstNodePort int32, settings Settings) HealthCheck {
	check := HealthCheck{Protocol: TCP, Port: portText(firstNodePort), Path: "/", Interval: 10, Timeout: 5, Healthy: 2, Unhealthy: 6}
	backend := r.values[keyBackendProtocol]
	path, port := servicehelpers.GetServiceHealthCheckPathPort(service)
	switch {
	case path != "":
		check.Protocol, check.Path = HTTP, path
		if r.values[keyHealthPort] != TrafficPort {
			check.Port = portText(port)
		}
	case settings.ProbeMode == config.ProbeShared:
		check.useSharedProbe(settings)
	case backend == "https" || backend == "ssl":
		check.Protocol = SSL
	}

	if r.values[keyHealthPort] != TrafficPort {
		check.Port = r.healthPort(check.Port)
	}
	check.Protocol = strings.ToUpper(r.text(keyHealthProtocol, check.Protocol))
	switch check.Protocol {
	case HTTP, HTTPS:
		check.Path = r.healthPath(check.Path)
	case TCP, SSL:
		check.Path = ""
	default:
		r.invalid(keyHealthProtocol)
	}
	return check
}

// networkCheck returns a Network load balancer's health check. The shared probe
// overrides annotations.
func (r *reader) networkCheck(service *v1.Service, settings Settings) HealthCheck {
	check := HealthCheck{Protocol: TCP, Port: TrafficPort, Path: "/", Interval: 30, Healthy: 3, Unhealthy: 3}
	local := service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
	if local {
		check = HealthCheck{Protocol: HTTP, Port: portText(service.Spec.HealthCheckNodePort), Path: "/healthz", Interval: 10, Healthy: 2, Unhealthy: 2}
	}
	check.Protocol = strings.ToUpper(r.text(keyHealthProtocol, check.Protocol))
	if check.Protocol != TCP && check.Protocol != HTTP && check.Protocol != HTTPS {
		r.invalid(keyHealthProtocol)
	}

	mode := cmp.Or(settings.ProbeMode, config.ProbeServiceNodePort)
	switch {
	case mode == config.ProbeShared && !local:
		for _, k := range []key{keyHealthProtocol, keyHealthPort, keyHealthPath} {
			if r.has(k) {
				r.ignored(k, "the shard's configuration gives Network load balancers a shared probe")
			}
		}
		check.useSharedProbe(settings)
		return check
	case mode != config.ProbeShared && mode != config.ProbeServiceNodePort:
		r.errorf("ClusterServiceLoadBalancerHealthProbeMode in the shard's configuration is %q: want %s or %s", mode, config.ProbeServiceNodePort, config.ProbeShared)
	}

	if r.values[keyHealthPort] == TrafficPort {
		check.Port = TrafficPort
	} else {
		check.Port = r.healthPort(check.Port)
	}
	if check.Port == "0" {
		r.errorf("spec.healthCheckNodePort is not set: want one with externalTrafficPolicy Local")
	}
	if check.Protocol == TCP {
		check.Path = ""
	} else {
		check.Path = r.healthPath(check.Path)
	}
	return check
}

func (c *HealthCheck) useSharedProbe(settings Settings) {
	c.Protocol, c.Port, c.Path = HTTP, portText(settings.SharedProbePort), settings.SharedProbePath
}

func (r *reader) healthPort(fallback string) string {
	if !r.has(keyHealthPort) {
		return fallback
	}
	return portText(r.number(keyHealthPort, 1, math.MaxUint16, 1))
}

func (r *reader) healthPath(fallback string) string {
	path := r.values[keyHealthPath]
	if path != "" && !strings.HasPrefix(path, "/") {
		r.invalid(keyHealthPath)
	}
	return cmp.Or(path, fallback)
}

func portText(port int32) string { return strconv.Itoa(int(port)) }

// HealthPort returns the port that a health check reaches on the targets of a node port.
func HealthPort(checkPort string, nodePort int32) int32 {
	port, err := strconv.ParseInt(checkPort, 10, 32)
	if err != nil {
		return nodePort
	}
	return int32(port)
}
