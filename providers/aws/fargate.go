package aws

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/providerid"
)

// vpcRetryInterval is the pause after a failure to discover the VPC, so that
// unreachable instance metadata does not slow every lookup.
const vpcRetryInterval = 5 * time.Minute

// findFargate looks up Fargate pods by their network interfaces, which is all that
// EC2 shows of them.
func (l *lookup) findFargate(ctx context.Context, chunk requests) error {
	listCtx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	interfaces, err := l.session.Interfaces(listCtx, l.optionalVPC(listCtx), chunk.values())
	if err != nil {
		return err
	}
	scope, err := l.admit(len(interfaces))
	if err != nil {
		return err
	}
	byAddress := map[string][]types.NetworkInterface{}
	for _, eni := range interfaces {
		if eni.Attachment != nil && eni.Attachment.Status == types.AttachmentStatusAttached {
			address := aws.ToString(eni.PrivateIpAddress)
			byAddress[address] = append(byAddress[address], eni)
		}
	}

	hits := uniqueHits(chunk, byAddress, scope, func(eni types.NetworkInterface) hit {
		return hit{result: l.describeFargate(&eni, scope)}
	}, func(eni types.NetworkInterface) *string { return eni.NetworkInterfaceId })
	l.finish(ctx, scope, hits)
	return nil
}

// optionalVPC returns the cluster's VPC, or "" if it is unknown. Searching every VPC
// may return extra matches but misses none, so it cannot cause a deletion.
func (l *lookup) optionalVPC(ctx context.Context) string {
	if l.vpcUnknown.isSet() {
		return ""
	}
	vpc, err := l.session.VPC(ctx)
	if err != nil {
		l.vpcUnknown.setFor(vpcRetryInterval)
		klog.FromContext(ctx).V(2).Info("Looking for Fargate pods in every VPC", "err", err)
	}
	return vpc
}

func (l *lookup) describeFargate(eni *types.NetworkInterface, scope string) providers.Result {
	addresses, err := fargateAddresses(eni, l.config.Families)
	if err != nil {
		return providers.Result{Err: fmt.Errorf("garbled answer: interface %s: %w", aws.ToString(eni.NetworkInterfaceId), err)}
	}
	// The address equals the one searched for, which came from a netip.Addr.
	id := providerid.ID{Zone: aws.ToString(eni.AvailabilityZone), Fargate: netip.MustParseAddr(*eni.PrivateIpAddress)}
	return providers.Result{State: providers.Running, Machine: providers.Machine{
		ProviderID: id.String(),
		Scope:      scope,
		Addresses:  addresses,
		Zone:       id.Zone,
		Region:     l.session.Region,
	}}
}
