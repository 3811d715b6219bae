// Command multiccm is a cloud controller manager for clusters whose nodes come
// from several places.
package main

import (
	"os"

	"github.com/multiccm/multiccm/cmd/multiccm/app"
	"github.com/multiccm/multiccm/cmd/multiccm/internal/builtin"
)

func main() {
	os.Exit(app.Run(builtin.Types()...))
}
