package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multiccm/multiccm/test/harness/awsaccess"
	"github.com/multiccm/multiccm/test/harness/ccm"
	"github.com/multiccm/multiccm/test/harness/moto"
)

const (
	blackhole = "blackhole"

	// onlyOnEvents leaves no resync to make up for an event that was missed.
	onlyOnEvents = "--route-reconciliation-period=1h"
)

// routeTargets maps destinations to the ID of an instance or a gateway, or to blackhole.
type routeTargets map[string]string

// routedCloud is a moto account whose routes behave as EC2's.
type routedCloud struct {
	*motoCloud
	router *moto.Router
}

func (w *world) addRoutedMoto() *routedCloud {
	w.t.Helper()
	c := w.addMoto("aws")
	return &routedCloud{motoCloud: c, router: c.NewRouter()}
}

func routeArgs(more ...string) []string {
	return append([]string{"--cluster-cidr=10.244.0.0/16,fd00:10::/56", "--route-reconciliation-period=1s"}, more...)
}

// startStockOn runs the stock CCM on the shard's file.
func (w *world) startStockOn(c *motoCloud, args ...string) *ccm.CCM {
	w.t.Helper()
	return w.startWith(ccm.Options{StockAWS: true, Env: w.env, Args: append([]string{
		"--cloud-config=" + w.configPath(c.shard), "--leader-elect=false",
	}, args...)})
}

func (w *world) removeNode(name string) {
	w.t.Helper()
	w.must(w.Client.CoreV1().Nodes().Delete(w.t.Context(), name, metav1.DeleteOptions{}))
}

// joinInstance launches an instance and registers its Node, whose name is its private DNS name.
func (c *motoCloud) joinInstance(options moto.InstanceOptions, podCIDRs ...string) awsaccess.Host {
	c.w.t.Helper()
	host := c.create(options)
	spec := hostNode(host)
	spec.PodCIDRs = podCIDRs
	c.w.join(spec)
	return host
}

func (c *motoCloud) instance(ctx context.Context, id string) types.Instance {
	c.w.t.Helper()
	out, err := c.EC2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	c.w.must(err)
	return out.Reservations[0].Instances[0]
}

// changes returns the calls, since the proxy was last reset, that could have changed the account.
func (c *motoCloud) changes() []string {
	var changes []string
	for _, call := range c.Proxy.Calls() {
		if !strings.HasPrefix(call.Operation, "Describe") && !strings.HasPrefix(call.Operation, "Get") {
			changes = append(changes, call.Form.Encode())
		}
	}
	slices.Sort(changes)
	return changes
}

func (c *routedCloud) newTable(tagged bool) string {
	c.w.t.Helper()
	table, err := c.router.CreateTable(c.w.t.Context(), tagged)
	c.w.must(err)
	return table
}

func (c *routedCloud) newGateway() string {
	c.w.t.Helper()
	out, err := c.EC2.CreateInternetGateway(c.w.t.Context(), &ec2.CreateInternetGatewayInput{})
	c.w.must(err)
	return *out.InternetGateway.InternetGatewayId
}

// addRoutes adds IPv4 routes, as an operator does.
func (c *routedCloud) addRoutes(table string, routes routeTargets) {
	c.w.t.Helper()
	for destination, target := range routes {
		input := &ec2.CreateRouteInput{RouteTableId: &table, DestinationCidrBlock: &destination}
		switch {
		case target == blackhole:
			gone := c.create(moto.InstanceOptions{Untagged: true}).ID
			defer func() { c.w.must(c.Terminate(c.w.t.Context(), gone)) }()
			input.InstanceId = &gone
		case strings.HasPrefix(target, "igw-"):
			input.GatewayId = &target
		default:
			input.InstanceId = &target
		}
		_, err := c.EC2.CreateRoute(c.w.t.Context(), input)
		c.w.must(err)
	}
}

func (c *routedCloud) removeRoute(table, destination string) {
	c.w.t.Helper()
	_, err := c.EC2.DeleteRoute(c.w.t.Context(), &ec2.DeleteRouteInput{RouteTableId: &table, DestinationCidrBlock: &destination})
	c.w.must(err)
}

// awaitRoutes waits until the table has the routes of all the sets, and no other.
func (c *routedCloud) awaitRoutes(table string, sets ...routeTargets) {
	c.w.t.Helper()
	want := routeTargets{}
	for _, set := range sets {
		maps.Copy(want, set)
	}
	c.w.eventually(fmt.Sprintf("%s has %v", table, want), func(ctx context.Context) error {
		routes, err := c.router.Routes(ctx, table)
		got := routeTargets{}
		for _, route := range routes {
			target := aws.ToString(cmp.Or(route.InstanceId, route.GatewayId))
			if route.State == types.RouteStateBlackhole {
				target = blackhole
			}
			got[aws.ToString(cmp.Or(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock))] = target
		}
		if err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("it has %v", got)
		}
		return err
	})
}

// awaitResync returns once a pass that began after the call has ended.
func (c *routedCloud) awaitResync() {
	c.w.t.Helper()
	before := c.Proxy.Count("DescribeRouteTables")
	c.w.eventually("the routes are listed twice more", func(context.Context) error {
		if c.Proxy.Count("DescribeRouteTables") < before+2 {
			return errors.New("they were not")
		}
		return nil
	})
}

// expectNoChange checks that, since the proxy was last reset, a whole pass has changed nothing.
func (c *routedCloud) expectNoChange(when string) {
	c.w.t.Helper()
	c.awaitResync()
	if changes := c.changes(); len(changes) > 0 {
		c.w.t.Errorf("mutating calls %s: %q", when, changes)
	}
}

// networkCondition is met by a NetworkUnavailable with this status and reason. Both are empty for none.
func networkCondition(status v1.ConditionStatus, reason string) condition {
	return func(node *v1.Node) error {
		var got v1.NodeCondition
		if i := slices.IndexFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeNetworkUnavailable }); i >= 0 {
			got = node.Status.Conditions[i]
		}
		if got.Status != status || got.Reason != reason {
			return fmt.Errorf("NetworkUnavailable is %q for %q, want %q for %q", got.Status, got.Reason, status, reason)
		}
		return nil
	}
}

func (w *world) awaitRouted(hosts ...awsaccess.Host) {
	w.t.Helper()
	for _, host := range hosts {
		w.awaitNode(host.PrivateDNSName, networkCondition(v1.ConditionFalse, "RouteCreated"))
	}
}
