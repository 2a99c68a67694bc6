package process

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

func (s Spec) command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.Path, s.Args...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = s.Dir, append(inheritedEnv(), s.Env...), s.Files
	// With a process group of its own, Ctrl-C reaches only the parent, which chooses the order of shutdown.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: s.User}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// Output runs the program once, and returns what it has printed. Like a supervised one, it dies with this process.
func (s Spec) Output(ctx context.Context) (string, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var output strings.Builder
	cmd := s.command(ctx)
	cmd.Stdout, cmd.Stderr = &output, &output
	release, err := startTied(cmd)
	if err == nil {
		err = cmd.Wait()
		release()
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", s.Name, err, strings.TrimSpace(output.String()))
	}
	return output.String(), nil
}
