package vsphere

import (
	"context"
	"fmt"
	"slices"

	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// ShowsAnyMachine asks the vCenter of a scope for one VM. If several entries reach
// that vCenter, each must show one, because any of their users may have lost its rights.
func (b *backend) ShowsAnyMachine(ctx context.Context, scope string) (bool, error) {
	clients := b.reaching(scope)
	if len(clients) == 0 {
		// A vCenter's scope is known only once it has answered.
		_ = b.eachVCenter(func(client *vcenter.Client) error { return client.Probe(ctx).Err })
		clients = b.reaching(scope)
	}
	if len(clients) == 0 {
		return false, fmt.Errorf("no vCenter that answers is %s", scope)
	}
	for _, client := range clients {
		var shows bool
		err := client.Do(ctx, func(s *vcenter.Session) (err error) {
			if s.Scope != scope {
				return fmt.Errorf("it is now %s, not %s", s.Scope, scope)
			}
			shows, err = s.HasVM(ctx)
			return err
		})
		if err != nil || !shows {
			return false, client.WrapError(err)
		}
	}
	return true, nil
}

func (b *backend) reaching(scope string) []*vcenter.Client {
	return slices.DeleteFunc(slices.Clone(b.vcenters), func(client *vcenter.Client) bool { return client.Scope() != scope })
}
