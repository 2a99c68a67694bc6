package cli

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/servicehub/servicehub/internal/client/jobs"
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

// explain adds the fix to the errors that any command can meet.
func explain(err error) *problem {
	if known, ok := errors.AsType[*problem](err); ok {
		return known
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return explainEach(joined.Unwrap())
	}
	if known, ok := errors.AsType[*jobs.Problem](err); ok && known.Input != "" {
		return misuse("%s %s", inputName(known.Input), known.Message)
	} else if ok {
		return failure("%s", known.Message).withFix("%s", known.Fix)
	}
	p := failure("%v", err)
	switch {
	case clientcmd.IsEmptyConfig(err) || clientcmd.IsConfigurationInvalid(err) || clientcmd.IsContextNotFound(err):
		return p.withFix(pointAtManagement)
	case jobs.Unreachable(err):
		return p.withFix("Check that the management cluster answers: kubectl version")
	case apierrors.IsUnauthorized(err):
		return p.withFix("Sign in to the management cluster again.")
	case apierrors.IsForbidden(err):
		return p.withFix("Check the Project (-n) and who you are: kubectl auth whoami")
	case jobs.Unserved(err):
		return p.withFix("Use a context of the management cluster, with Kube-DC and managed services installed, and not one of a tenant cluster.")
	case apierrors.IsServiceUnavailable(err):
		return p.withFix("The hub does not answer. An operator can check: kubectl get apiservice v1alpha1.%s", v1alpha1.GroupName)
	}
	return p
}

// explainEach names every mistake at once, and keeps the exit code and fix of the first.
func explainEach(errs []error) *problem {
	first := *explain(errs[0])
	for _, err := range errs[1:] {
		first.message += "; " + explain(err).message
	}
	return &first
}

// inputName spells a job's input as the command line has it.
func inputName(input string) string {
	if parameter, ok := strings.CutPrefix(input, jobs.ParameterInput); ok {
		return "--set " + parameter
	} else if input == "name" {
		return "the name"
	}
	return "--" + input
}
