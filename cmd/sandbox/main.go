// Command sandbox runs servicehub on this machine, with no containers or root.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/program/version"
	"github.com/servicehub/servicehub/internal/sandbox/etcd"
	"github.com/servicehub/servicehub/internal/sandbox/kubebin"
)

func main() {
	root := &cobra.Command{
		Use:               "sandbox",
		Short:             "Run servicehub on this machine",
		Version:           version.Version,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
	}
	root.AddCommand(upCommand(), psqlCommand(), fetchCommand(), etcdMemberCommand())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal starts an orderly shutdown; a second one ends it.
	context.AfterFunc(ctx, stop)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func addVersionFlag(cmd *cobra.Command, target *string) {
	cmd.Flags().StringVar(target, "kubernetes-version", kubebin.DefaultVersion, "Kubernetes release to fetch, for the programs that KUBEBUILDER_ASSETS does not hold")
}

func fetchCommand() *cobra.Command {
	var source kubebin.Source
	cmd := &cobra.Command{
		Use:   "fetch",
		Short: "Fetch the Kubernetes programs and print their paths",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			source.Progress = cmd.ErrOrStderr()
			programs, err := source.Fetch(cmd.Context())
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n%s\n", programs.APIServer, programs.ControllerManager, programs.Kubectl)
			}
			return err
		},
	}
	addVersionFlag(cmd, &source.Version)
	return cmd
}

func etcdMemberCommand() *cobra.Command {
	config := etcd.Config{Log: "stderr"}
	cmd := &cobra.Command{
		Use:    "etcd-member",
		Short:  "Run one member of the hub's external etcd",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(cmd *cobra.Command, _ []string) error { return etcd.Run(cmd.Context(), config) },
	}
	flags := cmd.Flags()
	flags.IntVar(&config.Index, "index", 0, "this member's number, from 0")
	flags.IntVar(&config.Members, "members", 1, "size of the cluster")
	flags.StringVar(&config.Address, "address", "", "host:port for clients")
	flags.StringVar(&config.DataDir, "data-dir", "", "folder for this member's data")
	flags.StringVar(&config.CAFile, "ca-file", "", "authority of client certificates")
	flags.StringVar(&config.CertFile, "cert-file", "", "serving certificate")
	flags.StringVar(&config.KeyFile, "key-file", "", "key of the serving certificate")
	flags.StringVar(&config.ClientCertFile, "client-cert-file", "", "certificate for calling the other members")
	flags.StringVar(&config.ClientKeyFile, "client-key-file", "", "key of that certificate")
	return cmd
}
