package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/hub/storage/member"
)

func runEtcdCommand(ctx context.Context) *cobra.Command {
	return &cobra.Command{
		Use:   "run-etcd -- PROGRAM FLAG...",
		Short: "Start a member of etcd, and replace it in its cluster if it has lost its data",
		Long: "Starts a member of etcd with these flags, and chooses its --initial-cluster-state. Start every member this way.\n" +
			"A member without data waits until all its peers answer. It then founds the cluster with them, or joins them as a new member.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			program, err := exec.LookPath(args[0])
			if err != nil {
				return err
			}
			config, err := member.ParseFlags(args[1:])
			if err != nil {
				return fmt.Errorf("cannot use etcd's flags: %w", err)
			}
			state, err := config.Prepare(ctx)
			if err != nil {
				return err
			}
			klog.Flush()
			return syscall.Exec(program, append(args, "--initial-cluster-state="+string(state)), os.Environ())
		},
	}
}

func copyProgramCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "copy-program FILE",
		Short: "Copy this program, so that a container of etcd's image can use run-etcd",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return copyProgram(args[0]) },
	}
}

func copyProgram(file string) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(path)
	if err != nil {
		return err
	}
	defer program.Close()
	target, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, program)
	return errors.Join(err, target.Close())
}
