package aws

import (
	"errors"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	elbv2 "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
	"github.com/multiccm/multiccm/providers/providertest"
	"github.com/multiccm/multiccm/test/harness/ec2double"
	"github.com/multiccm/multiccm/test/harness/faultproxy"
)

func TestScopeFollowsTheCredentials(t *testing.T) {
	for name, withSTS := range map[string]bool{"with STS": true, "without STS": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			other, metadata := f.server.Account(otherAccount), f.onEC2()
			want := []string{other.Scope()}
			if !withSTS {
				f.inject(getIdentity, faultproxy.CutBefore())
				want = nil
			}
			instance := f.Launch(ec2double.Instance{})
			metadata.Attach(f.Account, instance)
			f.open(f.Config())
			expectEqual(t, "scope", f.Scope(), f.expect(known(instance), providers.Running)[0].Machine.Scope)

			metadata.Attach(other, instance)
			expectEqual(t, "searched", want, f.expect(known(instance), providers.NotFound)[0].Searched)
			other.Launch(ec2double.Instance{})
			expectEqual(t, "probed scope", other.Scope(), f.probe().Scope)
		})
	}
}

func TestSTSThatHangsDelaysOneLookup(t *testing.T) {
	f := newFixture(t)
	hang := f.inject(getIdentity, faultproxy.Hang())
	for range 3 {
		expectEqual(t, "searched", nil, f.expectOne(queryID(absentID), providers.NotFound).Searched)
	}
	asked := 0
	for _, call := range f.shard.Calls() {
		if call.Operation == getIdentity {
			asked++
		}
	}
	expectEqual(t, "calls to STS", 1, asked)

	hang.Remove()
	expectEqual(t, "probed scope", f.Scope(), f.probe().Scope)
}

func TestAScopeLearnedFromTheAnswerIsStillRefused(t *testing.T) {
	f := newFixture(t)
	f.inject(getIdentity, faultproxy.CutBefore())
	f.shard.RefuseScopes(errors.New("another account"))
	results := f.expect(known(f.Launch(ec2double.Instance{State: ec2double.Terminated})), providers.Unknown)
	expectError(t, results[0].Err, "another account")
}

func TestMetadataIsAskedOnlyForWhatIsLeftOut(t *testing.T) {
	f := newFixture(t)
	metadata, host := f.onEC2(), f.Launch(ec2double.Instance{})
	t.Setenv("AWS_DEFAULTS_MODE", "auto")
	t.Setenv("AWS_REGION", "eu-west-1")
	keys := "CredentialsFile = " + writeFile(t, f.CredentialsFile(""))
	claim := query(host.NodeWithoutID())

	f.open("[Global]\nRegion = us-east-1\nKubernetesClusterID = demo\n" + keys)
	f.expectOne(claim, providers.Running)
	f.open("[Global]\nRegion = us-east-1\n" + keys)
	f.expect(joining(host), providers.Running)
	f.backend = providertest.NewOptions(t, "").Open(Type())
	expectEqual(t, "metadata requests", nil, metadata.Paths())

	expectError(t, f.probe().Err, "no region", "set Region in [Global]")
	metadata.Attach(f.Account, host)
	expectEqual(t, "scope", f.Scope(), f.expectOne(claim, providers.Running).Machine.Scope)
}

func TestOffEC2WithoutARegion(t *testing.T) {
	f := newFixture(t)
	f.open("")
	expectError(t, f.expectOne(queryID(absentID), providers.Unknown).Err, "no region", "set Region in [Global]")
	f.expectCalls(nil)
}

func TestMetadataOverride(t *testing.T) {
	f := newFixture(t)
	fromEnvironment, fromFile := f.onEC2(), ec2double.StartMetadataForTest(t)
	fromFile.Attach(f.Account, ec2double.Instance{})
	f.open("[ServiceOverride \"m\"]\nService = ec2imds\nRegion = any\nSigningRegion = any\nURL = " + fromFile.URL())
	expectEqual(t, "scope", f.Scope(), f.probe().Scope)
	expectEqual(t, "requests to the environment's endpoint", nil, fromEnvironment.Paths())
}

func TestClusterIDFromTheHostsTags(t *testing.T) {
	f := newFixture(t)
	metadata, host := f.onEC2(), f.Launch(ec2double.Instance{Tags: map[string]string{}})
	metadata.Attach(f.Account, host)
	f.open("")
	worker := f.Launch(ec2double.Instance{})
	queries := []providers.Query{query(worker.Node()), query(worker.NodeWithoutID())}
	tag := func(key, value string) { f.Edit(host.ID, func(in *ec2double.Instance) { in.Tags[key] = value }) }

	expectError(t, f.expect(queries, providers.Running, providers.Unknown)[1].Err, "set KubernetesClusterID", "no tag")
	tag(f.ClusterTag(), "owned")
	tag("KubernetesCluster", "other")
	expectError(t, f.expect(queries, providers.Running, providers.Unknown)[1].Err, "several clusters: demo, other")
	tag("KubernetesCluster", "demo")
	f.expect(queries, providers.Running)

	clients, err := f.clients()
	must(t, err)
	cluster, err := clients.Cluster(t.Context())
	must(t, err)
	expectEqual(t, "tags", map[string]string{f.ClusterTag(): "owned", "KubernetesCluster": "demo"}, cluster.Tags())
	vpc, vpcErr := clients.VPC(t.Context())
	subnet, subnetErr := clients.Subnet(t.Context())
	must(t, errors.Join(vpcErr, subnetErr))
	expectEqual(t, "network", []string{f.VPC, f.Subnet}, []string{vpc, subnet})
}

func (f *fixture) clients() (*cloud.Clients, error) {
	return f.backend.(*backend).cloud.Clients(f.t.Context())
}

func TestClientsNeedAnAdmittedScope(t *testing.T) {
	f := newFixture(t)
	f.inject(getIdentity, faultproxy.CutBefore())
	_, err := f.clients()
	expectEqual(t, "no scope yet", true, errors.Is(err, cloud.ErrNoScope))

	f.Launch(ec2double.Instance{})
	clients, err := f.clients()
	must(t, err)
	expectEqual(t, "scope", f.Scope(), clients.Scope)
	expectWritesToFail := func(want string) {
		t.Helper()
		name := "name"
		_, routeErr := clients.EC2.DeleteRoute(t.Context(), &ec2.DeleteRouteInput{RouteTableId: &name})
		_, classicErr := clients.ELB.DeleteLoadBalancer(t.Context(), &elb.DeleteLoadBalancerInput{LoadBalancerName: &name})
		_, networkErr := clients.ELBv2.DeleteListener(t.Context(), &elbv2.DeleteListenerInput{ListenerArn: &name})
		for _, err := range []error{routeErr, classicErr, networkErr} {
			expectError(t, err, want)
		}
	}
	f.proxy.ResetCalls()
	f.shard.RefuseWrites(errors.New("no Lease"))
	expectWritesToFail("no Lease")
	f.shard.RefuseWrites(nil)
	f.shard.RefuseScopes(errors.New("another account"))
	expectWritesToFail("another account")
	_, err = f.clients()
	expectError(t, err, "another account")
	f.expectCalls(nil)

	f.shard.RefuseScopes(nil)
	expectWritesToFail("api error")
	f.expectCalls(map[string]int{"DeleteRoute": 1, "DeleteLoadBalancer": 1, "DeleteListener": 1})
}

func TestTheHostIsFoundWhileAnotherZoneIsDown(t *testing.T) {
	f := newFixture(t)
	host := f.Launch(ec2double.Instance{})
	f.onEC2().Attach(f.Account, host)
	f.open("[Global]\nRegion = us-east-1\n" + f.Overrides())
	f.server.Impair("us-east-1c", true)
	f.serveTables(tableXML("rtb-1", f.VPC, clusterTagXML))
	expectEqual(t, "tables with the host's cluster tag", 1, len(f.tables()))
}
