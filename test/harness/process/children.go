package process

import (
	"slices"

	"github.com/prometheus/procfs"
)

// WithArgument returns the live processes that run a program with an argument, whoever their parent is. It needs Linux.
// A test finds its own by an argument that no other test has, such as the path of one of its files.
func WithArgument(program, argument string) ([]procfs.Proc, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(p procfs.Proc) bool {
		// One that has just exited has no command line.
		command, _ := p.CmdLine()
		return len(command) == 0 || command[0] != program || !slices.Contains(command, argument)
	}), nil
}
