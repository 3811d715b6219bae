package firewall

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// retire picks the Service's own groups that will not be attached. It spares one
// that somebody has put to another use, by naming it or by attaching it elsewhere.
func (f *Frontend) retire(ctx context.Context) error {
	others := f.neighbours(ctx)
	for _, g := range f.own {
		if slices.Contains(f.after, g.id) || f.run.Want.SecurityGroups.Names(g.id) || g.id == f.sharedGroup {
			continue
		}
		used, err := others.attach(g.id)
		if err != nil {
			return err
		}
		if used {
			continue
		}
		if !f.findable(g) {
			if err := f.tag(ctx, g, map[string]string{ownerTag: f.run.Want.Name}); err != nil {
				return err
			}
		}
		f.retired = append(f.retired, g)
	}
	return nil
}

// DeleteRetired deletes the groups that Ensure has no more use for. Call
// it last, once they are detached and no Node's group refers to them.
func (f *Frontend) DeleteRetired(ctx context.Context) {
	for _, g := range f.retired {
		f.run.Postpone(f.run.Remove("delete security group "+g.name, func() error {
			_, err := f.run.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &g.id})
			return err
		}))
	}
}
