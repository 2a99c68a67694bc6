package server

import (
	"context"

	"github.com/spf13/cobra"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"

	"github.com/servicehub/servicehub/internal/program/version"
)

// NewCommand returns the hub's command. The hub shuts down in order when ctx ends.
func NewCommand(ctx context.Context) *cobra.Command {
	o := newOptions()
	command := &cobra.Command{
		Use:   "apiserver",
		Short: "The servicehub API server",
		Long: "Serves services.kube-dc.com behind a management cluster's aggregator, registers tenant clusters and places services on them.\n\n" +
			"The commands snapshot, restore, defragment and remove-record work on its etcd.\n" +
			"The chart runs issue-certificates, copy-program, run-etcd and snapshotter. Each command has its own --help.",
		Version: version.Version,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			if err := o.validate(); err != nil {
				return err
			}
			o.limitMemory()
			return run(ctx, o)
		},
		SilenceUsage:  true,
		SilenceErrors: true,
	}

	sets := o.flags()
	globalflag.AddGlobalFlags(sets.FlagSet("global"), command.Name())
	sets.FlagSet("global").Bool("version", false, "Print the version and exit.")
	for _, name := range sets.Order {
		command.Flags().AddFlagSet(sets.FlagSet(name))
	}
	const columns = 100
	cliflag.SetUsageAndHelpFunc(command, sets, columns)
	command.CompletionOptions.DisableDefaultCmd = true
	for _, subcommand := range []*cobra.Command{
		snapshotCommand(ctx), restoreCommand(ctx), defragmentCommand(ctx), removeRecordCommand(ctx),
		issueCertificatesCommand(ctx), copyProgramCommand(), runEtcdCommand(ctx), snapshotterCommand(ctx),
	} {
		// Without this, each subcommand would inherit the help that lists the server's flags.
		plain := &cobra.Command{}
		subcommand.SetUsageFunc(plain.UsageFunc())
		subcommand.SetHelpFunc(plain.HelpFunc())
		command.AddCommand(subcommand)
	}
	return command
}
