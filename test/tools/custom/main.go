// Command custom is a multiccm that hosts the stock AWS provider, unmodified,
// in the place of its own AWS backend.
package main

import (
	"os"

	_ "k8s.io/cloud-provider-aws/pkg/providers/v1" // It registers itself as "aws".

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/providers/hosted"
	"github.com/multiccm/multiccm/providers/oci"
	"github.com/multiccm/multiccm/providers/vsphere"
)

func main() {
	// The type's name, the provider's factory, and the schemes of its providerIDs.
	stockAWS := hosted.Type("aws", hosted.Registered("aws"), "aws")
	os.Exit(app.Run(stockAWS, oci.Type(), vsphere.Type()))
}
