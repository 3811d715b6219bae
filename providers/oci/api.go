package oci

import (
	"context"
	"errors"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/core"
	"k8s.io/utils/ptr"
)

// pageSize is the API's maximum. A page may hold fewer items.
const pageSize = 1000

// checkAccess fails unless the credentials may list the compartment's instances.
func (s *session) checkAccess(ctx context.Context) error {
	page, err := call(ctx, "ListInstances", s.compute.ListInstances, core.ListInstancesRequest{CompartmentId: &s.compartment, Limit: new(1)})
	if err == nil && page.Items == nil {
		err = errors.New("ListInstances: the answer is no list")
	}
	return err
}

// hasInstance stops at the first instance. A page may be empty and still name a next one.
func (s *session) hasInstance(ctx context.Context) (bool, error) {
	found, err := list("ListInstances", func(token *string) ([]core.Instance, *string, error) {
		page, err := call(ctx, "ListInstances", s.compute.ListInstances,
			core.ListInstancesRequest{CompartmentId: &s.compartment, Limit: new(1), Page: token})
		if len(page.Items) > 0 {
			return page.Items, nil, err
		}
		return page.Items, page.OpcNextPage, err
	})
	return len(found) > 0, err
}

func (s *session) listInstances(ctx context.Context) ([]core.Instance, error) {
	return list("ListInstances", func(token *string) ([]core.Instance, *string, error) {
		page, err := call(ctx, "ListInstances", s.compute.ListInstances,
			core.ListInstancesRequest{CompartmentId: &s.compartment, Limit: new(pageSize), Page: token})
		return page.Items, page.OpcNextPage, err
	})
}

func (s *session) getInstance(ctx context.Context, id string) (core.GetInstanceResponse, error) {
	answer, err := call(ctx, "GetInstance", s.compute.GetInstance, core.GetInstanceRequest{InstanceId: &id})
	if err == nil && ptr.Deref(answer.Id, "") != id {
		err = errors.New("GetInstance: the answer is about another instance")
	}
	return answer, err
}

// listAttachments returns the live attachments of one instance or, given nil, of all. The oldest come first.
func (s *session) listAttachments(ctx context.Context, compartment string, instance *string) ([]core.VnicAttachment, error) {
	all, err := list("ListVnicAttachments", func(token *string) ([]core.VnicAttachment, *string, error) {
		page, err := call(ctx, "ListVnicAttachments", s.compute.ListVnicAttachments,
			core.ListVnicAttachmentsRequest{CompartmentId: &compartment, InstanceId: instance, Limit: new(pageSize), Page: token})
		return page.Items, page.OpcNextPage, err
	})
	all = slices.DeleteFunc(all, func(a core.VnicAttachment) bool {
		return a.LifecycleState != core.VnicAttachmentLifecycleStateAttached || a.VnicId == nil || a.InstanceId == nil || a.TimeCreated == nil
	})
	slices.SortStableFunc(all, func(a, b core.VnicAttachment) int { return a.TimeCreated.Compare(b.TimeCreated.Time) })
	return all, err
}

func (s *session) getVNIC(ctx context.Context, id string) (core.Vnic, error) {
	answer, err := call(ctx, "GetVnic", s.network.GetVnic, core.GetVnicRequest{VnicId: &id})
	return answer.Vnic, err
}

// listPrivateIPs returns the IPv4 addresses of the subnet or the VNIC that request names.
func (s *session) listPrivateIPs(ctx context.Context, request core.ListPrivateIpsRequest) ([]core.PrivateIp, error) {
	request.Limit = new(pageSize)
	return list("ListPrivateIps", func(token *string) ([]core.PrivateIp, *string, error) {
		request.Page = token
		page, err := call(ctx, "ListPrivateIps", s.network.ListPrivateIps, request)
		return page.Items, page.OpcNextPage, err
	})
}

func (s *session) listIPv6s(ctx context.Context, subnet string) ([]core.Ipv6, error) {
	return list("ListIpv6s", func(token *string) ([]core.Ipv6, *string, error) {
		page, err := call(ctx, "ListIpv6s", s.network.ListIpv6s, core.ListIpv6sRequest{SubnetId: &subnet, Limit: new(pageSize), Page: token})
		return page.Items, page.OpcNextPage, err
	})
}

// readVCN returns a subnet's VCN. It returns "" for a subnet that the credentials may
// not read, which cannot be the cluster's.
func (s *session) readVCN(ctx context.Context, subnet string) (string, error) {
	if vcn, known := s.networks.Load(subnet); known {
		return vcn.(string), nil
	}
	answer, err := call(ctx, "GetSubnet", s.network.GetSubnet, core.GetSubnetRequest{SubnetId: &subnet})
	if errors.Is(err, errNotAuthorizedOrNotFound) {
		return "", nil
	}
	if err == nil && answer.VcnId != nil {
		s.networks.Store(subnet, *answer.VcnId)
	}
	return ptr.Deref(answer.VcnId, ""), err
}
