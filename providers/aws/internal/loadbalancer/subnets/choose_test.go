package subnets

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/multiccm/multiccm/providers/aws/internal/cloud"
)

const (
	ours   = cloud.ClusterTagPrefix + "demo"
	theirs = cloud.ClusterTagPrefix + "other"
)

func subnet(id, zone string, tags ...string) Subnet {
	s := Subnet{ID: id, Zone: zone}
	for _, tag := range tags {
		key, value, _ := strings.Cut(tag, "=")
		s.tags = append(s.tags, types.Tag{Key: &key, Value: &value})
	}
	return s
}

func check(t *testing.T, name, want string, ids []string, err error) {
	t.Helper()
	if got := strings.Join(ids, " "); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %q and error %v, want %q", name, got, err, want)
	}
}

func TestDiscovery(t *testing.T) {
	tables := []types.RouteTable{
		{Associations: []types.RouteTableAssociation{{Main: aws.Bool(true)}}, Routes: []types.Route{{GatewayId: aws.String("igw-1")}}},
		{Associations: []types.RouteTableAssociation{{SubnetId: aws.String("private")}}, Routes: []types.Route{{GatewayId: aws.String("local")}}},
	}
	zones := []types.AvailabilityZone{{ZoneName: aws.String("edge"), ZoneType: aws.String("local-zone")}, {ZoneName: aws.String("a"), ZoneType: aws.String("availability-zone")}}
	for _, test := range []struct {
		name     string
		internal bool
		all      All
		want     string
	}{
		{"the lowest ID of each zone, by zone", false, All{subnet("s1", "b"), subnet("s3", "a"), subnet("s2", "a")}, "s2 s1"},
		{"the cluster's tag beats the ID", false, All{subnet("s1", "a"), subnet("s2", "a", ours)}, "s2"},
		{"the role beats the cluster's tag", false, All{subnet("s1", "a", ours, internalRoleTag), subnet("s2", "a", publicRoleTag)}, "s2"},
		{"internal ones have their own role", true, All{subnet("s1", "a", publicRoleTag), subnet("s2", "a", internalRoleTag)}, "s2"},
		{"another cluster's only if shared", false, All{subnet("s1", "a", theirs), subnet("s2", "b", theirs, ours)}, "s2"},
		{"no private one for the internet", false, All{subnet("private", "a", publicRoleTag), subnet("s2", "a")}, "s2"},
		{"either for an internal one", true, All{subnet("private", "a"), subnet("s2", "b")}, "private s2"},
		{"no Local Zone", false, All{subnet("s1", "edge"), subnet("s2", "a")}, "s2"},
		{"none", false, All{subnet("private", "a")}, "has a route to an internet gateway"},
	} {
		d := discovery{cluster: cloud.Cluster{ID: "demo"}, internal: test.internal, zones: zones, tables: tables}
		ids, err := d.choose(d.candidates(test.all), "vpc-1")
		check(t, test.name, test.want, ids, err)
	}
}

func TestNamedSubnets(t *testing.T) {
	all := All{subnet("subnet-1", "a", "Name=web.a"), subnet("subnet-2", "b", "Name=web.b"), subnet("subnet-3", "b", "Name=db")}
	for entries, want := range map[string]string{
		"db subnet-1":    "subnet-3 subnet-1",
		"web.*":          "subnet-1 subnet-2",
		"web.a subnet-1": "subnet-1",
		"d.":             `vpc-1 has no subnet "d."`,
		"subnet-9":       `vpc-1 has no subnet "subnet-9"`,
		"web.b db":       "subnet-2 and subnet-3 are both in b",
	} {
		ids, err := all.resolve(strings.Fields(entries), "vpc-1")
		check(t, entries, want, ids, err)
	}
}
