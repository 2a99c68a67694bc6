// Package panics keeps a panic in the work for one object from ending a process that serves many.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"

	"k8s.io/klog/v2"
)

// Err is wrapped by the error of a function that has panicked.
var Err = errors.New("recovered from a panic")

// Recover must be deferred. It logs a panic, and stores it in *err.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", Err, cause)
		klog.ErrorS(*err, "This is a bug; please report it", "stack", string(debug.Stack()))
	}
}
