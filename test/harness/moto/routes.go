package moto

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

const defaultRouteQuota = 500

var (
	routeSet    = regexp.MustCompile(`(?s)<routeSet>.*?</routeSet>`)
	routeItem   = regexp.MustCompile(`(?s)<item>.*?</item>`)
	routeTarget = regexp.MustCompile(`<(?:instanceId|networkInterfaceId)>([^<]+)</\w+>`)
	routeState  = regexp.MustCompile(`<state>\w+</state>`)
)

// Router makes an account's routes behave as EC2's do where moto's do not:
//   - A route to an instance shows both the instance and the interface.
//   - It is a blackhole unless the instance runs, and loses a terminated one's ID.
//   - A table has a quota.
//   - An instance with several interfaces cannot be named by its own ID.
type Router struct {
	account *Account
	quota   atomic.Int64

	// admitting keeps two routes from taking one free place.
	admitting sync.Mutex
	// serving keeps moto from changing a table while it lists it, which fails.
	serving sync.Mutex
}

// NewRouter changes the account for good, for the test's own calls too. Call it once.
func (a *Account) NewRouter() *Router {
	r := &Router{account: a}
	r.SetQuota(defaultRouteQuota)
	add := func(fault faultproxy.Fault, operations ...string) {
		for _, operation := range operations {
			a.direct.Add(faultproxy.Rule{Operation: operation, Fault: fault})
		}
	}
	add(r.refuseSeveralInterfaces, "CreateRoute", "ModifyInstanceAttribute")
	add(r.enforceQuota, "CreateRoute")
	add(r.showTargets, "DescribeRouteTables")
	add(r.oneAtATime, "CreateRoute", "DeleteRoute", "DescribeRouteTables")
	return r
}

// SetQuota sets how many routes, local ones aside, a table takes.
func (r *Router) SetQuota(routes int) { r.quota.Store(int64(routes)) }

// CreateTable adds a route table to the VPC, with or without the cluster's tag.
func (r *Router) CreateTable(ctx context.Context, tagged bool) (string, error) {
	input := &ec2.CreateRouteTableInput{VpcId: &r.account.VPC}
	if tagged {
		input.TagSpecifications = r.account.clusterTags(types.ResourceTypeRouteTable)
	}
	out, err := r.account.EC2.CreateRouteTable(ctx, input)
	if err != nil {
		return "", fmt.Errorf("create a route table: %w", err)
	}
	return aws.ToString(out.RouteTable.RouteTableId), nil
}

// Routes returns a table's routes, local ones aside.
func (r *Router) Routes(ctx context.Context, table string) ([]types.Route, error) {
	out, err := r.account.EC2.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: []string{table}})
	if err != nil {
		return nil, err
	}
	var routes []types.Route
	for _, route := range out.RouteTables[0].Routes {
		if aws.ToString(route.GatewayId) != "local" {
			routes = append(routes, route)
		}
	}
	return routes, nil
}

func (r *Router) oneAtATime(e faultproxy.Exchange) (*http.Response, error) {
	r.serving.Lock()
	defer r.serving.Unlock()
	return e.Forward(e.Request)
}

func (r *Router) refuseSeveralInterfaces(e faultproxy.Exchange) (*http.Response, error) {
	form, err := peekForm(e.Request)
	if err != nil {
		return nil, err
	}
	if id := form.Get("InstanceId"); id != "" {
		hops, err := r.hops(e.Request.Context())
		if err != nil {
			return nil, err
		}
		if len(hops[id].instance.NetworkInterfaces) > 1 {
			return faultproxy.EC2Error(http.StatusBadRequest, "InvalidInstanceID", id+" has several interfaces: name one of them.")(e)
		}
	}
	return e.Forward(e.Request)
}

func (r *Router) enforceQuota(e faultproxy.Exchange) (*http.Response, error) {
	form, err := peekForm(e.Request)
	if err != nil {
		return nil, err
	}
	r.admitting.Lock()
	defer r.admitting.Unlock()
	// Refusing a table that cannot be read is left to moto.
	if routes, err := r.Routes(e.Request.Context(), form.Get("RouteTableId")); err == nil && int64(len(routes)) >= r.quota.Load() {
		return faultproxy.EC2Error(http.StatusBadRequest, "RouteLimitExceeded", "The table takes no more routes.")(e)
	}
	return e.Forward(e.Request)
}

func (r *Router) showTargets(e faultproxy.Exchange) (*http.Response, error) {
	var hops map[string]routeHop
	var hopsErr error
	response, err := faultproxy.RewriteResponse(func(_ *http.Response, body []byte) []byte {
		hops, hopsErr = r.hops(e.Request.Context())
		return routeSet.ReplaceAllFunc(body, func(set []byte) []byte {
			return routeItem.ReplaceAllFunc(set, func(item []byte) []byte { return showTarget(item, hops) })
		})
	})(e)
	if err == nil && hopsErr != nil {
		_ = response.Body.Close()
		return nil, hopsErr
	}
	return response, err
}

func showTarget(item []byte, hops map[string]routeHop) []byte {
	target := routeTarget.FindSubmatch(item)
	if target == nil {
		return item
	}
	hop, known := hops[string(target[1])]
	if !known {
		return item
	}
	state, instance := types.RouteStateBlackhole, "<instanceId>"+*hop.instance.InstanceId+"</instanceId>"
	switch hop.instance.State.Name {
	case types.InstanceStateNameRunning:
		state = types.RouteStateActive
	case types.InstanceStateNameTerminated:
		instance = ""
	}
	item = routeState.ReplaceAll(routeTarget.ReplaceAll(item, nil), nil)
	return fmt.Appendf(bytes.TrimSuffix(item, []byte("</item>")),
		"%s<networkInterfaceId>%s</networkInterfaceId><state>%s</state></item>", instance, hop.eni, state)
}

type routeHop struct {
	instance types.Instance
	eni      string
}

// hops returns where each ID of an instance or of an attached interface leads.
func (r *Router) hops(ctx context.Context) (map[string]routeHop, error) {
	out, err := r.account.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{MaxResults: aws.Int32(1000)})
	if err != nil {
		return nil, err
	}
	hops := map[string]routeHop{}
	for _, reservation := range out.Reservations {
		for _, instance := range reservation.Instances {
			hops[*instance.InstanceId] = routeHop{instance: instance}
			for _, eni := range instance.NetworkInterfaces {
				hop := routeHop{instance: instance, eni: *eni.NetworkInterfaceId}
				hops[hop.eni] = hop
				if eni.Attachment != nil && aws.ToInt32(eni.Attachment.DeviceIndex) == 0 {
					hops[*instance.InstanceId] = hop
				}
			}
		}
	}
	return hops, nil
}

// peekForm reads a request's form, and leaves the body to be read again.
func peekForm(request *http.Request) (url.Values, error) {
	body, err := request.GetBody()
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	return url.ParseQuery(string(text))
}
