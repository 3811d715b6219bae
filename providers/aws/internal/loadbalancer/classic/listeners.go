package classic

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
)

const (
	proxyPolicy     = "k8s-proxyprotocol-enabled"
	tlsPolicyPrefix = "k8s-SSLNegotiationPolicy-"
)

func sdkListeners(listeners []model.Listener) []types.Listener {
	var list []types.Listener
	for _, l := range listeners {
		listener := types.Listener{
			LoadBalancerPort: l.Port, Protocol: aws.String(strings.ToLower(l.Protocol)),
			InstancePort: &l.NodePort, InstanceProtocol: aws.String(strings.ToLower(l.NodeProtocol)),
		}
		if l.Certificate != "" {
			listener.SSLCertificateId = &l.Certificate
		}
		list = append(list, listener)
	}
	return list
}

// syncListeners replaces one listener at a time, so that a rejected certificate
// affects only its own port. If the new listener is rejected, it restores the old
// one.
func (b *Balancer) syncListeners(ctx context.Context) error {
	remove, add := planListeners(b.actual.ListenerDescriptions, b.run.Want.Listeners)
	for _, l := range add {
		replaces := slices.Contains(remove, l.Port)
		remove = slices.DeleteFunc(remove, func(port int32) bool { return port == l.Port })
		if onlyCertificateDiffers(b.actual.ListenerDescriptions, l) {
			// This keeps the connections, but the stock IAM policy does not allow it.
			err := b.setCertificate(ctx, l)
			if err == nil {
				continue
			}
			if !cloud.IsDenied(err) {
				return err
			}
		}
		if replaces {
			if err := b.deleteListener(ctx, l.Port); err != nil {
				return err
			}
		}
		description := fmt.Sprintf("create listener %s %d to %s %d on %s", l.Protocol, l.Port, l.NodeProtocol, l.NodePort, b.title)
		if err := b.createListener(ctx, description, sdkListeners([]model.Listener{l})[0]); err != nil {
			if replaces {
				b.run.RecordError(b.restoreListener(ctx, l.Port))
			}
			return err
		}
	}
	for _, port := range remove {
		if err := b.deleteListener(ctx, port); err != nil {
			return err
		}
	}
	return nil
}

func (b *Balancer) setCertificate(ctx context.Context, l model.Listener) error {
	return b.run.Change(fmt.Sprintf("set the certificate of listener %d of %s", l.Port, b.title), func() error {
		_, err := b.run.ELB.SetLoadBalancerListenerSSLCertificate(ctx, &elb.SetLoadBalancerListenerSSLCertificateInput{
			LoadBalancerName: b.name, LoadBalancerPort: l.Port, SSLCertificateId: &l.Certificate,
		})
		return err
	})
}

func (b *Balancer) restoreListener(ctx context.Context, port int32) error {
	old := b.actual.ListenerDescriptions[slices.IndexFunc(b.actual.ListenerDescriptions, func(d types.ListenerDescription) bool {
		return d.Listener != nil && d.Listener.LoadBalancerPort == port
	})]
	err := b.createListener(ctx, fmt.Sprintf("restore listener %d on %s", port, b.title), *old.Listener)
	if err != nil || len(old.PolicyNames) == 0 {
		return err
	}
	return b.setListenerPolicies(ctx, port, old.PolicyNames)
}

func (b *Balancer) createListener(ctx context.Context, description string, listener types.Listener) error {
	return b.run.Change(description, func() error {
		_, err := b.run.ELB.CreateLoadBalancerListeners(ctx, &elb.CreateLoadBalancerListenersInput{LoadBalancerName: b.name, Listeners: []types.Listener{listener}})
		return err
	})
}

func (b *Balancer) deleteListener(ctx context.Context, port int32) error {
	return b.run.Change(fmt.Sprintf("delete listener %d of %s", port, b.title), func() error {
		_, err := b.run.ELB.DeleteLoadBalancerListeners(ctx, &elb.DeleteLoadBalancerListenersInput{LoadBalancerName: b.name, LoadBalancerPorts: []int32{port}})
		return err
	})
}

func (b *Balancer) syncProxyProtocol(ctx context.Context) error {
	on, off := planProxyProtocol(b.actual.BackendServerDescriptions, b.run.Want)
	if len(on) > 0 {
		if err := b.ensurePolicy(ctx, proxyPolicy, "ProxyProtocolPolicyType", "ProxyProtocol", "true"); err != nil {
			return err
		}
	}
	for _, port := range slices.Concat(on, off) {
		state, policies := "off", []string{}
		if slices.Contains(on, port) {
			state, policies = "on", []string{proxyPolicy}
		}
		err := b.run.Change(fmt.Sprintf("turn the PROXY protocol %s for node port %d of %s", state, port, b.title), func() error {
			_, err := b.run.ELB.SetLoadBalancerPoliciesForBackendServer(ctx, &elb.SetLoadBalancerPoliciesForBackendServerInput{LoadBalancerName: b.name, InstancePort: &port, PolicyNames: policies})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *Balancer) syncTLSPolicy(ctx context.Context) error {
	want := b.run.Want
	policy := tlsPolicyPrefix + want.TLSPolicy
	ports := portsWithoutPolicy(b.actual.ListenerDescriptions, want.Listeners, policy)
	if want.TLSPolicy == "" || len(ports) == 0 {
		return nil
	}
	if err := b.ensurePolicy(ctx, policy, "SSLNegotiationPolicyType", "Reference-Security-Policy", want.TLSPolicy); err != nil {
		return err
	}
	for _, port := range ports {
		if err := b.setListenerPolicies(ctx, port, []string{policy}); err != nil {
			return err
		}
	}
	return nil
}

func (b *Balancer) setListenerPolicies(ctx context.Context, port int32, policies []string) error {
	return b.run.Change(fmt.Sprintf("set policy %s on listener %d of %s", strings.Join(policies, ", "), port, b.title), func() error {
		_, err := b.run.ELB.SetLoadBalancerPoliciesOfListener(ctx, &elb.SetLoadBalancerPoliciesOfListenerInput{LoadBalancerName: b.name, LoadBalancerPort: port, PolicyNames: policies})
		return err
	})
}

func (b *Balancer) ensurePolicy(ctx context.Context, name, policyType, attribute, value string) error {
	if b.exists {
		out, err := b.run.ELB.DescribeLoadBalancerPolicies(ctx, &elb.DescribeLoadBalancerPoliciesInput{LoadBalancerName: b.name, PolicyNames: []string{name}})
		if err == nil && len(out.PolicyDescriptions) > 0 {
			return nil
		}
		if err != nil && cloud.Code(err) != "PolicyNotFound" {
			return cloud.Explain(err)
		}
	}
	return b.run.Change("create policy "+name+" on "+b.title, func() error {
		_, err := b.run.ELB.CreateLoadBalancerPolicy(ctx, &elb.CreateLoadBalancerPolicyInput{
			LoadBalancerName: b.name, PolicyName: &name, PolicyTypeName: &policyType,
			PolicyAttributes: []types.PolicyAttribute{{AttributeName: &attribute, AttributeValue: &value}},
		})
		return err
	})
}
