// Package e2e runs the built multiccm against a real API server and simulated clouds.
//
// A test makes a world and adds clouds to it, starts multiccm, and waits for
// conditions. The files named fixture_*_test.go have the means for that.
// A test that something does not happen waits for a control to which it does.
package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/test/harness/cluster"
	"github.com/multiccm/multiccm/test/harness/moto"
)

// The servers that are too slow to start for each test. Both start on first use.
var (
	clusters   cluster.Pool
	motoServer moto.Shared
)

// faultyBuildVariable makes the test binary act as a multiccm with faultyTypes.
const faultyBuildVariable = "MULTICCM_E2E_FAULTY_BUILD"

func TestMain(m *testing.M) {
	if os.Getenv(faultyBuildVariable) != "" {
		os.Exit(app.Run(faultyTypes()...))
	}
	code := m.Run()
	motoServer.Close()
	if err := clusters.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
