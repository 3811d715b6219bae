// Package program does what the docs of hosted providers describe in words. It is only compiled.
package program

import (
	"io"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/providers/hosted"

	backend "example.com/custom/backend"
)

// Run hosts a factory that is not registered, beside a backend of our own.
func Run(factory func(io.Reader) (cloudprovider.Interface, error)) int {
	guest := hosted.Type("guest", factory, "guest", "other-scheme")
	guest.ParseID = func(providerID string) (string, error) { return providerID, nil }
	guest.Declines = func(service *v1.Service) bool { return service.Annotations["example.com/external"] != "" }
	return app.Run(guest, backend.NewCloud("own").Type())
}
