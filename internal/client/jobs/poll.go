package jobs

import (
	"context"
	"errors"
	"time"
)

// PollInterval is the pause between two looks at an object.
const PollInterval = 500 * time.Millisecond

// ErrTimedOut ends a wait. The hub goes on with what it was asked.
var ErrTimedOut = errors.New("timed out")

// Poll calls check until it is done or returns an error that is not retriable. A zero timeout means none.
func Poll(ctx context.Context, timeout time.Duration, check func(context.Context) (done bool, err error)) error {
	return PollAt(ctx, timeout, func() time.Duration { return PollInterval }, check)
}

// PollAt is Poll with a pause that may differ each time.
func PollAt(ctx context.Context, timeout time.Duration, pause func() time.Duration, check func(context.Context) (done bool, err error)) error {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimedOut)
		defer cancel()
	}
	for {
		done, err := check(ctx)
		if err == nil && done || err != nil && ctx.Err() == nil && !Retriable(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause()):
		}
	}
}
