// Package builtin lists the backends that the multiccm binary ships with. It is
// apart from package app, so that a custom build links only the backends that it names.
package builtin

import (
	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/aws"
	"github.com/multiccm/multiccm/providers/azure"
	"github.com/multiccm/multiccm/providers/gce"
	"github.com/multiccm/multiccm/providers/oci"
	"github.com/multiccm/multiccm/providers/static"
	"github.com/multiccm/multiccm/providers/vsphere"
)

// Types returns the type of each built-in backend.
func Types() []providers.Type {
	return []providers.Type{aws.Type(), azure.Type(), gce.Type(), oci.Type(), static.Type(), vsphere.Type()}
}
