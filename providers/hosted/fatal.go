package hosted

import (
	"errors"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"github.com/multiccm/multiccm/internal/panics"
)

// A provider that was written to be the only one in its process may end that process
// with klog.Fatal or klog.Exit. Here that must end only the provider. klog has one
// hook for all callers, so the stack has to tell whose exit it is.

var errExited = errors.New("the provider has logged a fatal error")

// These are global because klog's hook is. running has every *hostedProvider in use as
// a key. hostedCode has every codePrefix, as a provider's goroutines may outlive it.
var running, hostedCode sync.Map

// interceptExits makes klog end only the calling goroutine, if that runs a provider's code.
var interceptExits = sync.OnceFunc(func() {
	exit := klog.OsExit
	klog.OsExit = func(code int) {
		if providerCalls() {
			runtime.Goexit()
		}
		exit(code)
	}
})

// providerCalls reports whether a provider is on the stack. If that is on a goroutine
// of the provider's own, whose work is now lost, it marks the provider as exited.
func providerCalls() bool {
	functions := callers()
	if anyHasPrefix(functions, runtime.FuncForPC(reflect.ValueOf(contain).Pointer()).Name()) {
		return true
	}
	for key := range running.Range {
		if p := key.(*hostedProvider); anyHasPrefix(functions, p.codePrefix) {
			p.exited.Store(true)
		}
	}
	for prefix := range hostedCode.Range {
		if anyHasPrefix(functions, prefix.(string)) {
			return true
		}
	}
	return false
}

// callers returns the full names of the functions on the stack, from that of klog upwards.
func callers() []string {
	addresses := make([]uintptr, 256)
	const ownFrames = 4 // runtime.Callers, callers, providerCalls and the hook
	frames := runtime.CallersFrames(addresses[:runtime.Callers(ownFrames, addresses)])
	var functions []string
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		functions = append(functions, frame.Function)
	}
	return functions
}

func anyHasPrefix(names []string, prefix string) bool {
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// codePrefixOf returns how the names of a provider's functions begin: with its
// module if that is a dependency of the program, and otherwise with its package.
func codePrefixOf(provider reflect.Type) string {
	if provider.Kind() == reflect.Pointer {
		provider = provider.Elem()
	}
	prefix := provider.PkgPath() + "."
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if strings.HasPrefix(prefix, module.Path+"/") {
				return module.Path + "/"
			}
		}
	}
	return prefix
}

// contain runs f on a goroutine, and sends its error. A panic or an exit is an error too.
// It must not be inlined, since providerCalls looks for its name.
//
//go:noinline
func contain(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		err := errExited
		defer func() { done <- err }()
		err = panics.Recover(f)
	}()
	return done
}
