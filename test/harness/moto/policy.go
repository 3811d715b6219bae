package moto

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

// The actions of the IAM policy that the stock AWS CCM publishes, as far as they
// concern EC2 and load balancing.
const (
	stockEC2Actions = `DescribeInstances DescribeAvailabilityZones DescribeInstanceTopology DescribeRegions DescribeVpcs
		DescribeRouteTables CreateRoute DeleteRoute ModifyInstanceAttribute DescribeSubnets DescribeSecurityGroups
		CreateSecurityGroup DeleteSecurityGroup AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress CreateTags`
	stockELBActions = `CreateLoadBalancer DeleteLoadBalancer DescribeLoadBalancers DescribeLoadBalancerAttributes
		ModifyLoadBalancerAttributes AddTags CreateLoadBalancerListeners DeleteLoadBalancerListeners
		AttachLoadBalancerToSubnets DetachLoadBalancerFromSubnets ApplySecurityGroupsToLoadBalancer ConfigureHealthCheck
		RegisterInstancesWithLoadBalancer DeregisterInstancesFromLoadBalancer CreateLoadBalancerPolicy
		DescribeLoadBalancerPolicies SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener
		CreateListener ModifyListener DeleteListener DescribeListeners CreateTargetGroup ModifyTargetGroup
		DeleteTargetGroup DescribeTargetGroups DescribeTargetHealth RegisterTargets DeregisterTargets SetSecurityGroups`
)

// EnforceStockPolicy makes Proxy deny whatever the stock CCM's published IAM
// policy and the extra actions do not allow. Removing the rule lifts it.
func (b *Balancing) EnforceStockPolicy(extra ...string) *faultproxy.ActiveRule {
	allowed := map[string][]string{
		apiEC2().version:     append(strings.Fields(stockEC2Actions), extra...),
		apiClassic().version: append(strings.Fields(stockELBActions), extra...),
		apiNetwork().version: append(strings.Fields(stockELBActions), extra...),
	}
	return b.Proxy.Add(faultproxy.Rule{
		Match: func(call faultproxy.Call) bool {
			actions, governed := allowed[call.Form.Get("Version")]
			return governed && !slices.Contains(actions, call.Operation)
		},
		Fault: refuse(http.StatusForbidden, "UnauthorizedOperation", "AccessDenied", "You are not authorized to perform this operation."),
	})
}

// Failure refuses a call of any API, with a code that no SDK retries and no caller expects.
func Failure() faultproxy.Fault {
	return refuse(http.StatusBadRequest, "InjectedFailure", "InjectedFailure", "The test refused this call.")
}

func refuse(status int, ec2Code, elbCode, message string) faultproxy.Fault {
	return func(exchange faultproxy.Exchange) (*http.Response, error) {
		if strings.Contains(exchange.Request.Header.Get("Authorization"), "/ec2/") {
			return faultproxy.EC2Error(status, ec2Code, message)(exchange)
		}
		return faultproxy.ELBError(status, elbCode, message)(exchange)
	}
}

// Replay sends a call that Proxy has recorded to the account, as if it arrived only now.
func (b *Balancing) Replay(ctx context.Context, call faultproxy.Call) error {
	to := apiEC2()
	if version := call.Form.Get("Version"); version != to.version {
		to = api{apiClassic().service, version}
	}
	var pairs []string
	for key := range call.Form {
		pairs = append(pairs, key, call.Form.Get(key))
	}
	_, err := b.query(ctx, to, call.Operation, pairs...)
	return err
}

// Writes returns the calls that Proxy has seen which could change something.
func (b *Balancing) Writes() []faultproxy.Call {
	return slices.DeleteFunc(b.Proxy.Calls(), func(call faultproxy.Call) bool {
		return strings.HasPrefix(call.Operation, "Describe") || call.Operation == "GetCallerIdentity"
	})
}
