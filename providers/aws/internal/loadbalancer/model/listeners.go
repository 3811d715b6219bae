package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
)

func (r *reader) listeners(ports []v1.ServicePort) []Listener {
	var listeners []Listener
	for _, port := range ports {
		protocol := protocolOf(port)
		switch {
		case protocol != TCP && (protocol != UDP || r.kind == Classic):
			r.errorf("spec.ports: port %d is %s: want TCP, or UDP with annotation %s set to nlb", port.Port, protocol, AnnotationType)
		case protocol != protocolOf(ports[0]):
			r.errorf("spec.ports mixes protocols: want the same for every port")
		}
		if port.NodePort != 0 {
			listeners = append(listeners, r.listener(port))
		}
	}
	switch {
	case len(ports) == 0:
		r.errorf("spec.ports is empty: want at least one port")
	case len(listeners) == 0 && r.kind == Classic:
		r.errorf("spec.ports has no nodePort: want at least one, as with spec.allocateLoadBalancerNodePorts set to true")
	}
	r.checkTLSPorts(ports)
	if !slices.Contains([]string{"", "tcp", "ssl", "http", "https"}, r.values[keyBackendProtocol]) {
		r.doubtful(keyBackendProtocol)
	}
	return listeners
}

func protocolOf(port v1.ServicePort) string { return cmp.Or(string(port.Protocol), TCP) }

func (r *reader) listener(port v1.ServicePort) Listener {
	l := Listener{Port: port.Port, NodePort: port.NodePort, Protocol: protocolOf(port), NodeProtocol: protocolOf(port)}
	backend := r.values[keyBackendProtocol]
	if l.Protocol != TCP || !r.terminatesTLS(port) {
		if r.kind == Classic && backend == "http" {
			l.Protocol, l.NodeProtocol = HTTP, HTTP
		}
		return l
	}

	l.Certificate = r.values[keyCertificate]
	switch {
	case r.kind == Network && backend == "ssl":
		l.Protocol, l.NodeProtocol = TLS, TLS
	case r.kind == Network:
		l.Protocol = TLS
	case backend == "" || backend == "tcp":
		l.Protocol = SSL
	case backend == "ssl":
		l.Protocol, l.NodeProtocol = SSL, SSL
	case backend == "http" || backend == "https":
		l.Protocol, l.NodeProtocol = HTTPS, strings.ToUpper(backend)
	default:
		r.invalid(keyBackendProtocol)
	}
	return l
}

// terminatesTLS reports whether a port gets the certificate.
func (r *reader) terminatesTLS(port v1.ServicePort) bool {
	entries := r.list(keyTLSPorts)
	selected := len(entries) == 0 || slices.ContainsFunc(entries, func(entry string) bool { return namesPort(entry, port) })
	return selected && r.values[keyCertificate] != ""
}

func namesPort(entry string, port v1.ServicePort) bool {
	if number, err := strconv.Atoi(entry); err == nil {
		return number == int(port.Port)
	}
	return entry == "*" || strings.EqualFold(entry, port.Name)
}

func (r *reader) checkTLSPorts(ports []v1.ServicePort) {
	for _, k := range []key{keyTLSPorts, keyTLSPolicy} {
		if r.values[k] != "" && r.values[keyCertificate] == "" {
			r.ignored(k, "annotation "+Prefix+string(keyCertificate)+" is not set")
			return
		}
	}
	for _, entry := range r.list(keyTLSPorts) {
		if !slices.ContainsFunc(ports, func(port v1.ServicePort) bool { return namesPort(entry, port) }) {
			r.ignored(keyTLSPorts, fmt.Sprintf("the Service has no port with the number or name %.100q", entry))
			return
		}
	}
}

// openPorts returns the ports that the load balancer's security group opens. For a
// Classic one they include those without a listener.
func (r *reader) openPorts(ports []v1.ServicePort) []int32 {
	var open []int32
	for _, port := range ports {
		if port.NodePort != 0 || r.kind == Classic {
			open = append(open, port.Port)
		}
	}
	return open
}
