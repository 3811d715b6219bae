// Command multiccm is a cloud controller manager for clusters whose nodes come
// from several places.
package main

import (
	"os"

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/providers/aws"
	"github.com/multiccm/multiccm/providers/oci"
	"github.com/multiccm/multiccm/providers/vsphere"
)

func main() {
	os.Exit(app.Run(aws.Type(), oci.Type(), vsphere.Type()))
}
