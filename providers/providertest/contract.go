package providertest

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/multiccm/multiccm/providers"
)

// Fixture tells Run how to control a backend's cloud, usually a simulator. Each func
// must return only once its effect is visible in the cloud.
type Fixture struct {
	// Type is the backend under test, and ConfigPath points it at the cloud.
	Type       providers.Type
	ConfigPath string

	// Prepare, if set, adjusts each shard before its backend is built, for example to
	// add the Secret that the configuration names.
	Prepare func(*Shard)

	// Create starts a new machine that has an address. It returns the Node that
	// its kubelet would register with a providerID, and the one without. For a Static
	// Type, it hands out the next of the machines that the file lists, of which Run needs 40.
	Create func(t testing.TB) (withID, withoutID *v1.Node)

	// Stop powers off a running machine, and Destroy deletes one. Both take the Node
	// that Create returned as withID. A Static Type needs no Destroy.
	Stop, Destroy func(t testing.TB, withID *v1.Node)

	// AbsentID is a well-formed providerID that no machine has.
	AbsentID string

	// CutOff makes every endpoint unreachable until restore is called.
	CutOff func(t testing.TB) (restore func())

	// Requests, if set, counts the HTTP requests that the cloud has received. Run then
	// also detects an HTTP client that bypasses Options.Guard.
	Requests func() int
}

// Run checks a backend against the contract of package providers. The checks are
// subtests that run one after another, each with a new backend on the same cloud.
func Run(t *testing.T, fixture Fixture) {
	t.Helper()
	if fixture.Create == nil || fixture.Stop == nil || fixture.Destroy == nil && !fixture.Type.Static || fixture.CutOff == nil || fixture.AbsentID == "" {
		t.Fatal("the Fixture needs Create, Stop, Destroy, CutOff and AbsentID")
	}
	for _, c := range checks() {
		t.Run(c.name, func(t *testing.T) { c.run(newChecker(t, fixture)) })
	}
}

type check struct {
	name string
	run  func(*checker)
}

func checks() []check {
	return []check{
		{"type is well formed", checkType},
		{"providerIDs of every platform", checkShapes},
		{"building calls no cloud", checkQuietStart},
		{"probe reports each endpoint", checkProbe},
		{"running machine", checkRunning},
		{"stopped machine", checkStopped},
		{"destroyed machine", checkDestroyed},
		{"absent machine", checkAbsent},
		{"batches with duplicates", checkBatches},
		{"claims", checkClaims},
		{"refused scope", checkRefusedScope},
		{"traffic is guarded", checkGuard},
		{"cancelled context", checkCancelled},
		{"cloud that hangs", checkHang},
		{"outage", checkOutage},
		{"change feed", checkChangeFeed},
		{"scope checker", checkScopeChecker},
		{"machine list", checkMachineList},
	}
}
