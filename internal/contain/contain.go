// Package contain keeps a panic in one backend, or for one object, from ending the process.
package contain

import (
	"fmt"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// Run runs f, and returns its panic as an error. Only the log gets the stack.
func Run(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			klog.Background().Error(err, "Contained a panic", "stack", string(debug.Stack()))
		}
	}()
	return f()
}
