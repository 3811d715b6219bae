package app

import (
	"github.com/spf13/cobra"

	"github.com/multiccm/multiccm/providers/stockccm"
)

// copyProgramCommand is for the chart's init containers. Most vendors' images have no cp.
func copyProgramCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "copy-program FROM TO",
		Short:  "Copy a program, and any libraries that it needs, out of this container's image",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE:   func(_ *cobra.Command, args []string) error { return stockccm.CopyProgram(args[0], args[1]) },
	}
}
