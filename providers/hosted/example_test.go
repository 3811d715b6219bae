package hosted_test

import (
	"fmt"
	"io"
	"strings"

	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/fake"

	"github.com/multiccm/multiccm/providers/hosted"
)

// The type's schemes decide which Nodes the provider is asked about. Pass the
// type to app.Run, and enable it with --enabled-providers=acme.
func ExampleType() {
	// For a provider that registers itself, use hosted.Registered("acme").
	factory := func(io.Reader) (cloudprovider.Interface, error) { return &fake.Cloud{}, nil }
	acme := hosted.Type("acme", factory, "acme")

	for _, providerID := range []string{"acme://vm-1", "aws:///us-east-1a/i-0123456789abcdef0", "acme://"} {
		key, err := acme.ParseID(providerID)
		fmt.Printf("%q, %v\n", key, err)
	}
	// Output:
	// "acme://vm-1", <nil>
	// "", providerID belongs to another provider
	// "", the providerID has nothing after its scheme
}

// If one machine's providerID has several spellings, ParseID must give them all
// the same key. This cloud's IDs are not case-sensitive.
func ExampleType_parseID() {
	acme := hosted.Type("acme", hosted.Registered("acme"), "acme")
	parse := acme.ParseID
	acme.ParseID = func(providerID string) (string, error) { return parse(strings.ToLower(providerID)) }

	fmt.Println(acme.ParseID("acme://VM-1"))
	fmt.Println(acme.ParseID("acme://vm-1"))
	// Output:
	// acme://vm-1 <nil>
	// acme://vm-1 <nil>
}
