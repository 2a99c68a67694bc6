package cli

import (
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Exit codes.
const (
	exitFailed   = 1
	exitMisuse   = 2
	exitNotReady = 3
	exitDeclined = 4
)

const pointAtManagement = "Point --kubeconfig or --context at the management cluster."

// A problem is an error with its exit code and, where one is known, what to do about it.
type problem struct {
	code         int
	message, fix string
}

func (p *problem) Error() string { return p.message }

func failure(format string, args ...any) *problem {
	return &problem{code: exitFailed, message: fmt.Sprintf(format, args...)}
}

func misuse(format string, args ...any) *problem {
	return &problem{code: exitMisuse, message: fmt.Sprintf(format, args...)}
}

func notReady(format string, args ...any) *problem {
	return &problem{code: exitNotReady, message: fmt.Sprintf(format, args...)}
}

func (p *problem) withFix(format string, args ...any) *problem {
	p.fix = fmt.Sprintf(format, args...)
	return p
}

// needsRole adds the fix to a Forbidden error. It returns other errors unchanged.
func needsRole(err error, fix string) error {
	if apierrors.IsForbidden(err) {
		return failure("%v", err).withFix("%s", fix)
	}
	return err
}

// explain adds the fix to the errors that any command can meet.
func explain(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	p := failure("%v", err)
	switch {
	case clientcmd.IsEmptyConfig(err) || clientcmd.IsConfigurationInvalid(err) || clientcmd.IsContextNotFound(err):
		return p.withFix(pointAtManagement)
	case unreachable(err):
		return p.withFix("Check that the management cluster answers: kubectl version")
	case apierrors.IsUnauthorized(err):
		return p.withFix("Sign in to the management cluster again.")
	case apierrors.IsForbidden(err):
		return p.withFix("Check the Project (-n) and who you are: kubectl auth whoami")
	case unserved(err):
		return p.withFix("Use a context of the management cluster, with Kube-DC and managed services installed, and not one of a tenant cluster.")
	case apierrors.IsServiceUnavailable(err):
		return p.withFix("The hub does not answer. An operator can check: kubectl get apiservice v1alpha1.%s", v1alpha1.GroupName)
	}
	return p
}

func unreachable(err error) bool {
	_, ok := errors.AsType[*url.Error](err)
	return ok
}

// unserved is true for the 404 of an API that the server does not have, and false for that of a missing object.
func unserved(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return false
	}
	details := status.ErrStatus.Details
	return details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err)
}

// absent is true only if the server says that the object does not exist.
func absent(err error) bool { return apierrors.IsNotFound(err) && !unserved(err) }

// retriable is true of errors that should not end a wait, such as those of a restarting hub.
func retriable(err error) bool {
	return unreachable(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}
