package cloud

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go/middleware"

	"github.com/multiccm/multiccm/providers/aws/internal/config"
)

// ErrNoScope means that nothing has yet shown which account the credentials are for.
var ErrNoScope = errors.New("the AWS account is unknown: STS has not answered, and EC2 has shown no instance")

// Clients are the SDK clients for writes. They hold the credentials whose scope was
// admitted, which may expire in five minutes, so get new Clients for each sync.
type Clients struct {
	*Session

	// Account and Scope say where the clients act.
	Account, Scope string

	EC2   *ec2.Client
	ELB   *elb.Client
	ELBv2 *elbv2.Client
}

// Clients returns clients for an admitted scope. Each of their calls fails if the
// scope has since been refused. Pass their errors through Explain.
func (c *Cloud) Clients(ctx context.Context) (*Clients, error) {
	s, err := c.Session(ctx)
	if err != nil {
		return nil, err
	}
	if s.scope() == "" {
		if err := s.findOwner(ctx); err != nil {
			return nil, err
		}
	}
	scope, err := s.Admit()
	if err != nil {
		return nil, err
	}
	if scope == "" {
		return nil, ErrNoScope
	}
	return &Clients{
		Session: s,
		Account: *s.account.Load(),
		Scope:   scope,
		EC2:     ec2.NewFromConfig(c.forService(s.sdk, config.ServiceEC2), ec2.WithAPIOptions(s.requireAdmission)),
		ELB:     elb.NewFromConfig(c.forService(s.sdk, config.ServiceELB), elb.WithAPIOptions(s.requireAdmission)),
		ELBv2:   elbv2.NewFromConfig(c.forService(s.sdk, config.ServiceELBv2), elbv2.WithAPIOptions(s.requireAdmission)),
	}, nil
}

// Overridden reports whether the shard's file gives a service an endpoint of its own.
func (s *Session) Overridden(service string) bool {
	_, ok := s.cloud.config.Override(service, s.Region)
	return ok
}

// requireAdmission is an SDK option that fails a call if the scope is no longer admitted.
func (s *Session) requireAdmission(*middleware.Stack) error {
	_, err := s.Admit()
	return err
}
