package network

import (
	"context"
	"fmt"

	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/targets"
)

// defaultTLSPolicy is the one that AWS gives a new listener that names none.
const defaultTLSPolicy = "ELBSecurityPolicy-2016-08"

func (b *Balancer) syncGroups(ctx context.Context, p plan, pool *targets.Pool) error {
	pool.KeepUnidentified(ctx, p.present)
	for _, port := range p.ports {
		if err := b.syncGroup(ctx, port, pool, p.present); err != nil {
			return err
		}
	}
	b.run.RecordError(pool.PendingError(model.Network, p.present))
	return nil
}

func (b *Balancer) syncListeners(ctx context.Context, p plan) error {
	for _, port := range p.ports {
		if err := b.syncListener(ctx, port, p.staleGroups); err != nil {
			return err
		}
	}
	for _, l := range p.staleListeners {
		if err := b.deleteListener(ctx, l, p.staleGroups); err != nil {
			return err
		}
	}
	return nil
}

func (b *Balancer) syncGroup(ctx context.Context, p port, pool *targets.Pool, present sets.Set[string]) error {
	g := p.group
	if g.isNew {
		if err := b.createGroup(ctx, g); err != nil {
			return err
		}
	}
	if g.attached {
		b.run.RecordError(b.syncHealthCheck(ctx, g))
		b.run.RecordError(b.syncGroupAttributes(ctx, g))
		b.run.RecordError(b.syncTargets(ctx, g, pool, nil))
		return nil
	}
	// A listener is pointed at a group only once the group is fully set up, so these
	// errors end the sync.
	if err := b.syncHealthCheck(ctx, g); err != nil {
		return err
	}
	// The exception is a policy that lacks the right, under which no earlier group had
	// the attributes either. Stock releases that ignore the annotation serve such a Service.
	err := b.syncGroupAttributes(ctx, g)
	if err != nil && !cloud.IsDenied(err) {
		return err
	}
	b.run.RecordError(err)
	return b.syncTargets(ctx, g, pool, present)
}

func (b *Balancer) syncListener(ctx context.Context, p port, stale []*group) error {
	want := p.want
	actions := []types.Action{{Type: types.ActionTypeEnumForward, TargetGroupArn: &p.group.arn}}
	var certificates []types.Certificate
	var policy *string
	if want.Protocol == model.TLS {
		certificates = []types.Certificate{{CertificateArn: &want.Certificate}}
		if b.run.Want.TLSPolicy != "" {
			policy = &b.run.Want.TLSPolicy
		}
	}
	subject := fmt.Sprintf("listener %s %d to %s on %s", want.Protocol, want.Port, p.group, b.title)

	switch p.action(b.run.Want.TLSPolicy) {
	case keepListener:
		return nil
	case modifyListener:
		// AWS has a default for a new listener, but requires a policy for a change to TLS.
		if want.Protocol == model.TLS && p.current.protocol != model.TLS && policy == nil {
			policy = new(defaultTLSPolicy)
		}
		return b.run.Change("set "+subject, func() error {
			b.recordDetached(stale)
			_, err := b.run.ELBv2.ModifyListener(ctx, &elbv2.ModifyListenerInput{
				ListenerArn: &p.current.arn, Port: &want.Port, Protocol: types.ProtocolEnum(want.Protocol),
				DefaultActions: actions, Certificates: certificates, SslPolicy: policy,
			})
			return err
		})
	case replaceListener:
		if err := b.deleteListener(ctx, *p.current, stale); err != nil {
			return err
		}
	}
	return b.run.Change("create "+subject, func() error {
		_, err := b.run.ELBv2.CreateListener(ctx, &elbv2.CreateListenerInput{
			LoadBalancerArn: b.actual.LoadBalancerArn, Port: &want.Port, Protocol: types.ProtocolEnum(want.Protocol),
			DefaultActions: actions, Certificates: certificates, SslPolicy: policy, Tags: sdkTags(b.run.Want.ListenerTags(b.run.Cluster.Tags())),
		})
		return err
	})
}

func (b *Balancer) deleteListener(ctx context.Context, l listener, stale []*group) error {
	return b.run.Remove(fmt.Sprintf("delete listener %s %d of %s", l.protocol, l.port, b.title), func() error {
		b.recordDetached(stale)
		_, err := b.run.ELBv2.DeleteListener(ctx, &elbv2.DeleteListenerInput{ListenerArn: &l.arn})
		return err
	})
}
