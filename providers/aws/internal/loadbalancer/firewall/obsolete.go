package firewall

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// findObsolete selects the Service's own groups that will no longer be attached. It
// keeps one that an annotation or ElbSecurityGroup names, or that another load
// balancer uses.
func (f *Frontend) findObsolete(ctx context.Context) error {
	others := f.otherBalancers(ctx)
	for _, g := range f.own {
		if slices.Contains(f.after, g.id) || f.run.Want.SecurityGroups.Names(g.id) || g.id == f.sharedGroup {
			continue
		}
		used, err := others.usesGroup(g.id)
		if err != nil {
			return err
		}
		if used {
			continue
		}
		if !f.identifiable(g) {
			if err := f.tag(ctx, g, map[string]string{ownerTag: f.run.Want.Name}); err != nil {
				return err
			}
		}
		f.obsolete = append(f.obsolete, g)
	}
	return nil
}

// DeleteObsolete deletes the groups that the Service no longer needs. Call it last,
// once they are detached and no Node's group refers to them.
func (f *Frontend) DeleteObsolete(ctx context.Context) {
	for _, g := range f.obsolete {
		f.run.RecordError(f.run.RemoveWhenFree("delete security group "+g.name, func() error {
			_, err := f.run.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &g.id})
			return err
		}))
	}
}
