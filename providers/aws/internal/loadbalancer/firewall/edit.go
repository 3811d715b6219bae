package firewall

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// edit is a change to one group's rules. Granting and revoking are one atomic call each.
type edit struct {
	group         string
	grant, revoke []rule
}

// grant adds the edit's rules. Call it before revoke, so that no traffic is dropped
// in between. If the group's quota cannot hold both sets, it revokes first.
func (f *Frontend) grant(ctx context.Context, e *edit) error {
	err := f.authorize(ctx, e.group, e.grant)
	if cloud.Code(err) != "RulesPerSecurityGroupLimitExceeded" || !e.mayRevokeFirst() {
		return err
	}
	replacements, rest := e.splitGrants()
	if err := f.revoke(ctx, e); err != nil {
		return err
	}
	if err := f.authorize(ctx, e.group, replacements); err != nil {
		return err
	}
	return f.authorize(ctx, e.group, rest)
}

// mayRevokeFirst is false if that could cut a load balancer off for good: its present
// group would lose its rule, and the new rules might still not fit.
func (e *edit) mayRevokeFirst() bool {
	fromGroup := slices.ContainsFunc(e.revoke, func(r rule) bool { return r.group != "" })
	return len(e.revoke) >= len(e.grant) || len(e.revoke) > 0 && !fromGroup
}

// splitGrants sets apart the rules that take over from revoked ones, as a wider range
// does from a narrower. They are sure to fit, so their clients stay admitted even if
// the rest do not.
func (e *edit) splitGrants() (replacements, rest []rule) {
	rest = slices.Clone(e.grant)
	for _, old := range e.revoke {
		i := slices.IndexFunc(rest, func(r rule) bool { return r.covers(old.ruleKey) })
		if i >= 0 {
			replacements = append(replacements, rest[i])
			rest = slices.Delete(rest, i, i+1)
		}
	}
	return replacements, rest
}

func (f *Frontend) authorize(ctx context.Context, group string, rules []rule) error {
	if len(rules) == 0 {
		return nil
	}
	return f.run.Change("allow "+describe(rules, f.label)+" in security group "+f.label(group), func() error {
		input := ec2.AuthorizeSecurityGroupIngressInput{GroupId: &group, IpPermissions: permissions(rules), TagSpecifications: f.ruleTags(rules)}
		_, err := f.run.EC2.AuthorizeSecurityGroupIngress(ctx, &input)
		if cloud.IsDenied(err) && input.TagSpecifications != nil {
			// A policy that suits the stock CCM may allow no tags on rules.
			input.TagSpecifications = nil
			_, err = f.run.EC2.AuthorizeSecurityGroupIngress(ctx, &input)
		}
		return err
	})
}

// ruleTags returns the tags for new rules that admit a Network load balancer's clients.
// A late request can leave such a rule alone, with nothing else to prove whose it is.
func (f *Frontend) ruleTags(rules []rule) []types.TagSpecification {
	want := f.run.Want
	if want.ClusterUID == "" || len(sourcesOf(rules, clientMarker)) == 0 {
		return nil
	}
	return []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroupRule, Tags: reconcile.EC2Tags(want.ProofTags())}}
}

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
