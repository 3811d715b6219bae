package firewall

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// edit changes the rules of one group. Each half is one call, and so atomic.
type edit struct {
	group         string
	grant, revoke []rule
}

// grant comes before revoke so that no traffic is dropped in between, unless the
// group has no room for both the old rules and the new.
func (f *Frontend) grant(ctx context.Context, e *edit) error {
	if len(e.grant) == 0 {
		return nil
	}
	err := f.run.Change("allow "+describe(e.grant, f.label)+" in security group "+f.label(e.group), func() error {
		_, err := f.run.EC2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &e.group, IpPermissions: permissions(e.grant)})
		return err
	})
	if cloud.Code(err) != "RulesPerSecurityGroupLimitExceeded" || !e.revokingMakesRoom() {
		return err
	}
	if err := f.revoke(ctx, e); err != nil {
		return err
	}
	return f.grant(ctx, e)
}

// revokingMakesRoom is false if the old rules might go and the new still not fit.
func (e *edit) revokingMakesRoom() bool { return len(e.revoke) >= len(e.grant) }

func (f *Frontend) revoke(ctx context.Context, e *edit) error {
	rules := e.revoke
	e.revoke = nil
	if len(rules) == 0 {
		return nil
	}
	return f.run.Change("revoke "+describe(rules, f.label)+" in security group "+f.label(e.group), func() error {
		_, err := f.run.EC2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{GroupId: &e.group, IpPermissions: permissions(rules)})
		return err
	})
}
