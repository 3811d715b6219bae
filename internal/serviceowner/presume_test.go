package serviceowner

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/sharding"
)

func TestAShardThatCannotSearchNeverDeniesALoadBalancerThatItMayHave(t *testing.T) {
	ofShard := func(owner sharding.Name) *v1.Service {
		service := &v1.Service{Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer}}
		SetOwner(service, owner)
		return service
	}
	ofStock := ofShard("")
	ofStock.Status.Conditions = nil
	for name, c := range map[string]struct {
		service      *v1.Service
		defaultShard sharding.Name
		want         Existence
	}{
		"its own":                        {ofShard("oci"), "", Present},
		"one without a finalizer":        {&v1.Service{}, "", Absent},
		"a stock CCM's":                  {ofStock, "aws", NotSearched},
		"the same, as the default":       {ofStock, "oci", Absent},
		"of a retired shard of its type": {ofShard("oci-old"), "aws", NotSearched},
		"of one of another type":         {ofShard("aws-old"), "aws", Absent},
	} {
		got, err := View{Shard: "oci", Default: c.defaultShard, Peers: sharding.Peers{}}.Presume(c.service)
		if got != c.want || (err != nil) != (c.want == NotSearched) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
