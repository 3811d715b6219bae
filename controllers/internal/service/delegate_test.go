package service

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/multiccm/multiccm/internal/nodestate"
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/sharding"
	"github.com/multiccm/multiccm/test/harness/cluster"
)

func TestWhichNodesADelegateSees(t *testing.T) {
	status := func(name string, relation sharding.Relation, result providers.Result) nodestate.Status {
		s := nodestate.Status{Node: cluster.NodeSpec{Name: name, Uninitialized: name == "new"}.Node(), Ownership: sharding.Ownership{Relation: relation}}
		s.Node.UID = types.UID(name)
		s.Observation.Result = result
		s.Inherited = relation == sharding.Owned
		return s
	}
	found, missed := providers.Result{State: providers.Running}, providers.Result{State: providers.NotFound}
	all := map[string]nodestate.Status{
		"own":      status("own", sharding.Owned, found),
		"missing":  status("missing", sharding.Owned, missed),
		"unread":   status("unread", sharding.Candidate, providers.Result{Err: errors.New("down")}),
		"siblings": status("siblings", sharding.Candidate, missed),
		"new":      status("new", sharding.Candidate, providers.Result{}),
		"foreign":  status("foreign", sharding.Foreign, providers.Result{}),
	}
	for _, c := range []struct {
		nodes string
		shown sets.Set[types.UID]
		want  string
	}{
		{"own missing siblings new foreign", nil, "own missing"},
		{"own unread", nil, "Node unread may be a target"},
		{"siblings", nil, "not even that of the Ready Node siblings"},
		{"own missing unread", sets.New[types.UID](), "own"},
		{"own missing unread foreign", sets.New[types.UID]("missing", "unread", "foreign"), "own missing unread"},
	} {
		var statuses []nodestate.Status
		for name := range strings.FieldsSeq(c.nodes) {
			statuses = append(statuses, all[name])
		}
		nodes, err := delegatedNodes(statuses, c.shown)
		var names []string
		for _, node := range nodes {
			names = append(names, node.Name)
		}
		if got := strings.Join(names, " "); got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("of %s, with %v shown: got %q and %v, want %s", c.nodes, c.shown, got, err, c.want)
		}
	}
}
