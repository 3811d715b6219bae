package app_test

import (
	"fmt"
	"io"
	"os"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/fake"

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/providers/hosted"
	"github.com/multiccm/multiccm/providers/vsphere"
)

// This is a cloud controller manager for vSphere and a provider of one's own. It
// has all of multiccm's commands and flags, and would run both backends with
// --enabled-providers=acme,vsphere. A real main passes the result to os.Exit.
func ExampleRun() {
	factory := func(io.Reader) (cloudprovider.Interface, error) { return &fake.Cloud{}, nil }
	acme := hosted.Type("acme", factory, "acme")

	os.Args = []string{"acme-ccm", "--version"}
	code := app.Run(acme, vsphere.Type())
	fmt.Println("exit code", code)
	// Output:
	// multiccm devel
	// exit code 0
}
