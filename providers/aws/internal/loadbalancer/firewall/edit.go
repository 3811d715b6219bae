package firewall

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

// edit is a change to one group's rules. Granting and revoking are one atomic call each.
type edit struct {
	group         string
	grant, revoke []rule
}

// grant adds the edit's rules. Call it before revoke, so that no traffic is dropped
// in between. If the group's quota cannot hold both sets, it revokes first.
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

// revokingMakesRoom reports whether the new rules are sure to fit once the old ones are revoked.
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
