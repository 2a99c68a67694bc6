package connector

import (
	"errors"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/protocol"
)

// failure is the package's only error. Its message is just the reason, so that
// no caller can leak the cluster's text by printing it.
type failure struct {
	reason remote.Reason
	detail protocol.Text
	// code is the HTTP status, or 0 if the exchange itself failed.
	code int
	// missing is the name in a well-formed NotFound status.
	missing string
}

func (f *failure) Error() string { return string(f.reason) }

func fail(reason remote.Reason) error { return &failure{reason: reason} }

func failureOf(err error) failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return *f
	}
	if err == nil {
		return failure{}
	}
	return failure{reason: remote.ReasonUnreachable}
}

// ReasonOf returns the reason of an error from ParseKubeconfig.
func ReasonOf(err error) remote.Reason { return failureOf(err).reason }

func healthOf(err error) remote.Health {
	if err == nil {
		return remote.Health{State: remote.Healthy}
	}
	return remote.Health{State: remote.Failed, Reason: ReasonOf(err)}
}
