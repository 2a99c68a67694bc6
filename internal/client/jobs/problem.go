package jobs

import (
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A Problem is an error with, where one is known, what to do about it.
type Problem struct {
	Message, Fix string
	// Input names the input that is wrong, as its flag and its form field are named. It is empty if no single one is.
	Input string
}

func (p *Problem) Error() string { return p.Message }

func failure(format string, args ...any) *Problem {
	return &Problem{Message: fmt.Sprintf(format, args...)}
}

// BadInput is the Problem of one input.
func BadInput(input, format string, args ...any) *Problem {
	return &Problem{Message: fmt.Sprintf(format, args...), Input: input}
}

func (p *Problem) withFix(format string, args ...any) *Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

// NeedsRole adds the fix to a Forbidden error. It returns other errors unchanged.
func NeedsRole(err error, fix string) error {
	if apierrors.IsForbidden(err) {
		return failure("%v", err).withFix("%s", fix)
	}
	return err
}

// Unreachable is true if the request got no answer.
func Unreachable(err error) bool {
	_, ok := errors.AsType[*url.Error](err)
	return ok
}

// Unserved is true for the 404 of an API that the server does not have, and false for that of a missing object.
func Unserved(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)
}

// Absent is true only if the server says that the object does not exist.
func Absent(err error) bool { return apierrors.IsNotFound(err) && !Unserved(err) }

// Retriable is true of errors that should not end a wait, such as those of a restarting hub.
func Retriable(err error) bool {
	return Unreachable(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}
