package cli

import (
	"time"

	"github.com/spf13/cobra"
)

// waitFlags is the --wait and --timeout flags.
type waitFlags struct {
	wait    bool
	timeout time.Duration
}

func (p *waitFlags) addTo(command *cobra.Command, timeout time.Duration) {
	command.Flags().BoolVar(&p.wait, "wait", true, "Wait until the hub has acted.")
	command.Flags().DurationVar(&p.timeout, "timeout", timeout, "How long to wait. 0 is without end.")
}
