package routes

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

// codeNeedsInterface is EC2's error code for the ID of an instance with several
// network interfaces.
const codeNeedsInterface = "InvalidInstanceID"

// hop is a route's next hop: the interface eni if that is set, or else the instance.
type hop struct{ instance, eni string }

// primaryENIs caches the primary interface of the instances that have several. That
// never changes, so an entry cannot go stale.
type primaryENIs struct {
	listing *cloudapi.SoftLock

	mu         sync.Mutex
	byInstance map[string]string
}

// withHop makes a call with the instance's ID, as the stock CCM does, which needs no
// lookup and no further IAM permission. If EC2 requires an interface, it repeats the
// call with the primary one.
func (p *primaryENIs) withHop(ctx context.Context, clients *cloud.Clients, vpc, instance string, call func(hop) error) error {
	known := p.get(instance)
	callErr := call(hop{instance: instance, eni: known})
	if known != "" || cloud.Code(callErr) != codeNeedsInterface {
		return callErr
	}
	eni, err := p.find(ctx, clients, vpc, instance)
	switch {
	case err != nil:
		return fmt.Errorf("find the primary network interface of %s: %w", instance, err)
	case eni == "":
		return callErr
	}
	return call(hop{instance: instance, eni: eni})
}

func (p *primaryENIs) get(instance string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byInstance[instance]
}

// find lists the whole VPC, so that one call serves all the Nodes that join together.
// While a zone is down, EC2 answers only a call that names the instance.
func (p *primaryENIs) find(ctx context.Context, clients *cloud.Clients, vpc, instance string) (string, error) {
	defer p.listing.Lock(ctx)()
	if eni := p.get(instance); eni != "" {
		return eni, nil
	}
	instances, err := clients.FilterInstances(ctx, "vpc-id", []string{vpc})
	if cloud.IsOutage(err) {
		instances, err = clients.ExistingInstances(ctx, []string{instance})
	}
	if err != nil {
		return "", err
	}
	found := map[string]string{}
	for _, i := range instances {
		if len(i.NetworkInterfaces) > 1 {
			found[*i.InstanceId] = primaryOf(i.NetworkInterfaces)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byInstance = found
	return found[instance], nil
}

// primaryOf finds the primary interface by its attachment, since EC2 lists
// interfaces in any order.
func primaryOf(interfaces []types.InstanceNetworkInterface) string {
	for _, eni := range interfaces {
		a := eni.Attachment
		if a != nil && aws.ToInt32(a.DeviceIndex) == 0 && aws.ToInt32(a.NetworkCardIndex) == 0 {
			return aws.ToString(eni.NetworkInterfaceId)
		}
	}
	return ""
}
