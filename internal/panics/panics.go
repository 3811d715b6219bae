// Package panics turns a panic into an error, so that a bug in one backend, or
// one that a single object triggers, does not end the process.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// ErrPanic is wrapped by the error that Recover returns for a panic.
var ErrPanic = errors.New("panic")

// Recover calls f and returns its error, or an error that describes its panic.
// The stack goes to the log only, because the error may end up in an Event.
func Recover(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", ErrPanic, value)
			klog.Background().Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return f()
}
