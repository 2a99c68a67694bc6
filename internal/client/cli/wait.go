package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
)

const pollInterval = 500 * time.Millisecond

var errTimedOut = errors.New("timed out")

// patience is the --wait and --timeout flags.
type patience struct {
	wait    bool
	timeout time.Duration
}

func (p *patience) addTo(command *cobra.Command, timeout time.Duration) {
	command.Flags().BoolVar(&p.wait, "wait", true, "Wait until the hub has acted.")
	command.Flags().DurationVar(&p.timeout, "timeout", timeout, "How long to wait. 0 is without end.")
}

// poll calls look until it is done or fails for good. It waits out an outage of the hub.
func poll(ctx context.Context, timeout time.Duration, look func(context.Context) (done bool, err error)) error {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimedOut)
		defer cancel()
	}
	for {
		done, err := look(ctx)
		if err == nil && done || err != nil && ctx.Err() == nil && !passing(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}
