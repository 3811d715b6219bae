package node

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestAPatternWaitsForEveryCloud(t *testing.T) {
	node := snapshot.Node(cluster.NodeSpec{Name: "a", SystemUUID: "uuid"})
	node.UID = "1"
	type health = shardstatus.Health
	answered := []string{shardstatus.NodeKey("1", "uuid")}
	failing := func(auxiliary bool) map[string]shardstatus.EndpointHealth {
		return map[string]shardstatus.EndpointHealth{"a": {State: shardstatus.EndpointHealthy}, "b": {State: shardstatus.EndpointFailing, Auxiliary: auxiliary}}
	}
	for name, c := range map[string]struct {
		other    snapshot.Shard
		cause    string
		abnormal bool
	}{
		"it has answered":               {other: snapshot.Shard{Health: health{NoMachine: answered}}},
		"it has not":                    {other: snapshot.Shard{Health: health{NoMachine: []string{}}}, cause: "yet to rule out"},
		"for an earlier Node":           {other: snapshot.Shard{Health: health{NoMachine: []string{shardstatus.NodeKey("0", "uuid")}}}, cause: "yet to rule out"},
		"before the UUID was reported":  {other: snapshot.Shard{Health: health{NoMachine: []string{shardstatus.NodeKey("1", "")}}}, cause: "yet to rule out"},
		"it does not select the Node":   {other: snapshot.Shard{Selector: labels.Set{"a": "b"}, Health: health{NoMachine: []string{}}}},
		"a release that has no answers": {},
		"the same, and it is failing":   {snapshot.Shard{Health: health{Endpoints: failing(false)}}, "endpoint b as failing", true},
		"only its network API fails":    {other: snapshot.Shard{Health: health{NoMachine: answered, Endpoints: failing(true)}}},
		"it has no holder":              {snapshot.Shard{ExpiredFor: time.Hour, Health: health{NoMachine: answered}}, "has no holder", true},
		"a stock CCM acts for it":       {snapshot.Shard{Health: health{WaitingForLease: "ccm"}}, "stock CCM", true},
		"another static shard":          {other: snapshot.Shard{Static: true, ExpiredFor: time.Hour}},
	} {
		c.other.Name = "zeta"
		leases := snapshot.Leases(snapshot.Shard{Name: "acme", Health: health{NoMachine: answered}}, c.other)
		got := waitForClouds(node, cloudsOf(leases, snapshot.Now()))
		if (got.cause == "") != (c.cause == "") || !strings.Contains(got.cause, c.cause) || got.abnormal != c.abnormal {
			t.Errorf("%s: got %+v, want %q and %t", name, got, c.cause, c.abnormal)
		}
	}
}
