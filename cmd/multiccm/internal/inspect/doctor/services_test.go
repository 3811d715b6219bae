package doctor_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/cmd/multiccm/internal/inspect/doctor"
	"github.com/multiccm/multiccm/internal/shardstatus"
	"github.com/multiccm/multiccm/test/harness/snapshot"
)

func TestServices(t *testing.T) {
	with := func(service *v1.Service, cause string, want ...string) scenario {
		shards := []snapshot.Shard{{Name: "acme", Health: snapshot.Networking()}, {Name: "zeta", Health: snapshot.Networking()}}
		return scenario{shards: shards, input: doctor.Input{Services: []*v1.Service{service}}, cause: cause, want: want}
	}
	run(t, map[string]scenario{
		"served":               with(snapshot.Service("web", "acme", snapshot.Requesting("acme")), ""),
		"an edited annotation": with(snapshot.Service("web", "acme", snapshot.Requesting("zeta")), "moves nothing", "warning OwnerUnchanged service/shop/web"),
		"no address":           with(snapshot.Service("web", "", snapshot.Requesting("acme")), "no address", "warning ServiceWaiting service/shop/web"),
		"no default":           with(snapshot.Service("web", ""), "no shard is the default", "error UnservedService service/shop/web"),
		"an absent owner":      with(snapshot.Service("web", "acme-old"), "does not exist", "error UnservedService service/shop/web"),
		"not deleted":          with(snapshot.Service("web", "acme", snapshot.Deleted), "finalizer", "warning ServiceNotDeleted service/shop/web"),
	})
}

func TestWhatTheLeaderReports(t *testing.T) {
	with := func(health shardstatus.Health, cause string, want ...string) scenario {
		return scenario{shards: []snapshot.Shard{{Name: "acme", Health: health}}, cause: cause, want: want}
	}
	problem := func(reason string) shardstatus.Health {
		return snapshot.Networking(snapshot.Problem(shardstatus.RouteController, reason, "routes", "the cause"))
	}
	run(t, map[string]scenario{
		"a failure":            with(problem("FailedToListRoutes"), "the cause", "error ControllerProblem routes"),
		"an unproven orphan":   with(problem("UnprovenOrphan"), "the cause", "warning ControllerProblem routes"),
		"a wait":               with(problem("Waiting"), ""),
		"the brake":            with(shardstatus.Health{Brake: "the scope is empty"}, "the scope is empty", "error DeletionBrake shard/acme"),
		"another installation": with(shardstatus.Health{YieldsTo: "ccm"}, "Lease in ccm", "warning ShardPassive shard/acme"),
	})
}
