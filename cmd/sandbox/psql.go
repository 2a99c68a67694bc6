package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/servicehub/servicehub/internal/sandbox"
)

func psqlCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:                   "psql [--dir DIR] PROJECT/BINDING [-- PSQL ARGUMENTS]",
		Short:                 "Log in to a database with the Secret that a binding has delivered",
		Example:               "  sandbox psql acme-prod/orders-db -- -c 'SELECT * FROM orders'",
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || cmd.ArgsLenAtDash() == 0 {
				return errors.New("name a binding as PROJECT/BINDING, such as acme-prod/orders-db")
			} else if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return fmt.Errorf("unexpected argument %q; arguments for psql go after --", args[1])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			project, binding, _ := strings.Cut(args[0], "/")
			if project == "" || binding == "" {
				return fmt.Errorf("%q is not PROJECT/BINDING, such as acme-prod/orders-db", args[0])
			}
			psql, err := sandbox.PSQL(cmd.Context(), cmp.Or(dir, os.Getenv(sandbox.DirVariable), defaultDir), project, binding, args[1:]...)
			if err != nil {
				return err
			}
			// psql takes this process's place, and so has the terminal, the signals and the exit code to itself.
			return fmt.Errorf("run %s: %w", psql.Path, syscall.Exec(psql.Path, psql.Args, psql.Env))
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the sandbox's folder (default: the one whose env you have sourced, or "+defaultDir+")")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; arguments for psql go after --", err) })
	return cmd
}
