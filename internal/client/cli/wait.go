package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
)

const pollInterval = 500 * time.Millisecond

var errTimedOut = errors.New("timed out")

// waitFlags is the --wait and --timeout flags.
type waitFlags struct {
	wait    bool
	timeout time.Duration
}

func (p *waitFlags) addTo(command *cobra.Command, timeout time.Duration) {
	command.Flags().BoolVar(&p.wait, "wait", true, "Wait until the hub has acted.")
	command.Flags().DurationVar(&p.timeout, "timeout", timeout, "How long to wait. 0 is without end.")
}

// poll calls check until it is done or returns an error that is not retriable. A zero timeout means none.
func poll(ctx context.Context, timeout time.Duration, check func(context.Context) (done bool, err error)) error {
	return pollAt(ctx, timeout, func() time.Duration { return pollInterval }, check)
}

// pollAt is poll with a pause that may differ each time.
func pollAt(ctx context.Context, timeout time.Duration, pause func() time.Duration, check func(context.Context) (done bool, err error)) error {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimedOut)
		defer cancel()
	}
	for {
		done, err := check(ctx)
		if err == nil && done || err != nil && ctx.Err() == nil && !retriable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause()):
		}
	}
}
