package reconcile

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	v2types "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const (
	elbPageSize = 400
	// LoadBalancerNotFound is the code of both ELB APIs for an unknown name.
	LoadBalancerNotFound = "LoadBalancerNotFound"
)

// List is cloudapi.Pages for an AWS action, with the error passed through cloud.Explain.
func List[T any](action string, page func(token *string) (items []T, next *string, err error)) ([]T, error) {
	all, err := cloudapi.Pages(action, page)
	return all, cloud.Explain(err)
}

// Filter returns an EC2 filter list with one filter.
func Filter(name string, values ...string) []ec2types.Filter {
	return []ec2types.Filter{{Name: &name, Values: values}}
}

// Pairs converts a map, in order of key, to one of the SDK's types of tag or attribute.
func Pairs[T any](pairs map[string]string, convert func(key, value *string) T) []T {
	var list []T
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		list = append(list, convert(&key, aws.String(pairs[key])))
	}
	return list
}

// Missing returns the pairs of want that are absent from have, or have another value there.
func Missing(want, have map[string]string) map[string]string {
	missing := maps.Clone(want)
	maps.DeleteFunc(missing, func(key, value string) bool {
		got, set := have[key]
		return set && got == value
	})
	return missing
}

// FindClassic returns the Service's Classic load balancer.
func (r *Run) FindClassic(ctx context.Context) (_ elbtypes.LoadBalancerDescription, found bool, _ error) {
	return find(ctx, r, model.Classic, r.Classics, func(lb elbtypes.LoadBalancerDescription) summary {
		return summary{name: aws.ToString(lb.LoadBalancerName), id: aws.ToString(lb.LoadBalancerName), vpc: aws.ToString(lb.VPCId)}
	})
}

// FindNetwork returns the Service's Network load balancer.
func (r *Run) FindNetwork(ctx context.Context) (_ v2types.LoadBalancer, found bool, _ error) {
	return find(ctx, r, model.Network, r.Networks, func(lb v2types.LoadBalancer) summary {
		return summary{name: aws.ToString(lb.LoadBalancerName), id: aws.ToString(lb.LoadBalancerArn), vpc: aws.ToString(lb.VpcId)}
	})
}

// MayBeOfAService reports whether a load balancer is in the shard's VPC, and named as a Service's is.
func (r *Run) MayBeOfAService(name, vpc string) bool {
	return vpc == r.VPC && model.IsLoadBalancerName(name)
}

// summary is what both kinds of load balancer have. id is what DescribeTags knows it by.
type summary struct{ name, id, vpc string }

// find looks in a shared listing, if there is one. Only a call by name shows that a load balancer is absent.
func find[T any](ctx context.Context, r *Run, kind model.Kind, list func(context.Context, ...string) ([]T, error), summarize func(T) summary) (one T, found bool, _ error) {
	if !cloudapi.SharesListings(ctx) || !r.Needs.Has(kind) {
		return named(list(ctx, r.Want.Name))
	}
	all, err := SharedList(ctx, kind, list)
	if err != nil {
		return one, false, err
	}
	i := slices.IndexFunc(all, func(lb T) bool { return summarize(lb).name == r.Want.Name })
	if i < 0 {
		return named(list(ctx, r.Want.Name))
	}
	for _, lb := range all {
		s := summarize(lb)
		if r.MayBeOfAService(s.name, s.vpc) {
			r.listed = append(r.listed, s.id)
		}
	}
	slices.Sort(r.listed) // As the search for orphans does, so that both ask for the same batches of tags.
	return all[i], true, nil
}

// SharedList returns all load balancers of a kind, from a shared listing if there is one. list is Classics or Networks.
func SharedList[T any](ctx context.Context, kind model.Kind, list func(context.Context, ...string) ([]T, error)) ([]T, error) {
	return cloudapi.Listing(ctx, string(kind), func() ([]T, error) { return list(ctx) })
}

// Classics lists the region's Classic load balancers: those named, or else all.
func (r *Run) Classics(ctx context.Context, names ...string) ([]elbtypes.LoadBalancerDescription, error) {
	return listELB(ctx, r, model.Classic, "DescribeLoadBalancers", func(ctx context.Context, token *string) ([]elbtypes.LoadBalancerDescription, *string, error) {
		out, err := r.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerNames: names, Marker: token})
		if err != nil {
			return nil, nil, err
		}
		return out.LoadBalancerDescriptions, out.NextMarker, nil
	})
}

// Networks lists the region's ELBv2 load balancers: those named, or else all.
func (r *Run) Networks(ctx context.Context, names ...string) ([]v2types.LoadBalancer, error) {
	return listELB(ctx, r, model.Network, "DescribeLoadBalancers", func(ctx context.Context, token *string) ([]v2types.LoadBalancer, *string, error) {
		out, err := r.ELBv2.DescribeLoadBalancers(ctx, &elbv2.DescribeLoadBalancersInput{Names: names, Marker: token})
		if err != nil {
			return nil, nil, err
		}
		return out.LoadBalancers, out.NextMarker, nil
	})
}

// named returns the load balancer from a listing by name. Only the error
// LoadBalancerNotFound means that it is absent, since the SDK turns a malformed
// response into an empty list.
func named[T any](list []T, err error) (one T, found bool, _ error) {
	switch {
	case cloud.Code(err) == LoadBalancerNotFound, errors.Is(err, errUnusedAPI):
		return one, false, nil
	case err != nil:
		return one, false, err
	case len(list) == 0:
		return one, false, errors.New("DescribeLoadBalancers: garbled answer: neither a load balancer nor an error")
	}
	return list[0], true, nil
}

// TargetGroups lists the target groups of the VPC. Given a load balancer, it may leave out the others'.
func (r *Run) TargetGroups(ctx context.Context, loadBalancerARN *string) ([]v2types.TargetGroup, error) {
	if cloudapi.SharesListings(ctx) {
		return cloudapi.Listing(ctx, "target groups", func() ([]v2types.TargetGroup, error) { return r.listTargetGroups(ctx, nil) })
	}
	return r.listTargetGroups(ctx, loadBalancerARN)
}

func (r *Run) listTargetGroups(ctx context.Context, loadBalancerARN *string) ([]v2types.TargetGroup, error) {
	groups, err := listELB(ctx, r, model.Network, "DescribeTargetGroups", func(ctx context.Context, token *string) ([]v2types.TargetGroup, *string, error) {
		out, err := r.ELBv2.DescribeTargetGroups(ctx, &elbv2.DescribeTargetGroupsInput{LoadBalancerArn: loadBalancerARN, Marker: token, PageSize: aws.Int32(elbPageSize)})
		if err != nil {
			return nil, nil, err
		}
		return out.TargetGroups, out.NextMarker, nil
	})
	return slices.DeleteFunc(groups, func(g v2types.TargetGroup) bool { return aws.ToString(g.VpcId) != r.VPC }), err
}

// Members lists the targets of a target group, except those that are draining.
func (r *Run) Members(ctx context.Context, groupARN *string) ([]v2types.TargetDescription, error) {
	out, err := r.ELBv2.DescribeTargetHealth(ctx, &elbv2.DescribeTargetHealthInput{TargetGroupArn: groupARN})
	if err != nil {
		return nil, cloud.Explain(err)
	}
	var members []v2types.TargetDescription
	for _, t := range out.TargetHealthDescriptions {
		draining := t.TargetHealth != nil && t.TargetHealth.Reason == v2types.TargetHealthReasonEnumDeregistrationInProgress
		if t.Target != nil && !draining {
			members = append(members, *t.Target)
		}
	}
	return members, nil
}
