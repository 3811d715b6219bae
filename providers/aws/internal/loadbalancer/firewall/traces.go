package firewall

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/model"
	"github.com/multiccm/multiccm/providers/aws/internal/loadbalancer/reconcile"
)

// Traces are what the VPC's security groups show of load balancers. Unlike the tags of
// load balancers, the stock IAM policy can read them.
type Traces struct {
	// Groups were each made for a load balancer, by any cluster.
	Groups []OwnGroup
	// Admitted has the names of the Network load balancers that the cluster's groups admit.
	Admitted sets.Set[string]
}

// OwnGroup is a security group that was made for a load balancer.
type OwnGroup struct {
	ID, Name string
	// LoadBalancer is its name, if the group tells it.
	LoadBalancer string
	Tags         map[string]string
}

// Traces reads the VPC's security groups.
func (f *Firewall) Traces(ctx context.Context, run *reconcile.Run) (Traces, error) {
	groups, err := listGroups(ctx, run, reconcile.Filter("vpc-id", run.VPC))
	traces := Traces{Admitted: sets.New[string]()}
	for _, g := range groups {
		own, ok := asOwnGroup(g)
		if ok && g.id != f.sharedGroup {
			traces.Groups = append(traces.Groups, own)
		}
		for _, r := range g.rules {
			name, marked := strings.CutPrefix(r.description, clientMarker)
			if marked && g.clusterTagged && model.IsLoadBalancerName(name) {
				traces.Admitted.Insert(name)
			}
		}
	}
	return traces, err
}

// RuleTags returns the tags of this cluster's rules for clients, by the name of their
// Network load balancer. It returns none under the stock IAM policy, which cannot read them.
func (f *Firewall) RuleTags(ctx context.Context, run *reconcile.Run) (map[string]map[string]string, error) {
	rules, err := reconcile.List("DescribeSecurityGroupRules", func(token *string) ([]types.SecurityGroupRule, *string, error) {
		out, err := run.EC2.DescribeSecurityGroupRules(ctx, &ec2.DescribeSecurityGroupRulesInput{
			Filters: reconcile.Filter("tag:"+model.ClusterUIDTag, run.Want.ClusterUID), MaxResults: aws.Int32(1000), NextToken: token,
		})
		if cloud.IsDenied(err) {
			return nil, nil, nil
		}
		if err != nil {
			return nil, nil, err
		}
		return out.SecurityGroupRules, out.NextToken, nil
	})
	tags := map[string]map[string]string{}
	for _, r := range rules {
		name, marked := strings.CutPrefix(aws.ToString(r.Description), clientMarker)
		if marked {
			tags[name] = tagMap(r.Tags)
		}
	}
	return tags, err
}

func asOwnGroup(g group) (OwnGroup, bool) {
	own := OwnGroup{ID: g.id, Name: g.name, Tags: tagMap(g.tags)}
	name, classic := strings.CutPrefix(g.name, model.ClassicGroupPrefix)
	_, uid := model.TaggedService(own.Tags)
	switch {
	case classic && model.IsLoadBalancerName(name):
		own.LoadBalancer = name
	case g.description != model.NetworkGroupDescription:
		return OwnGroup{}, false
	case uid != "":
		own.LoadBalancer = model.NameOf(uid)
	default:
		own.LoadBalancer = own.Tags[ownerTag]
	}
	return own, true
}
