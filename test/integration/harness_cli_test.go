package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// sandboxCommand is a run of "sandbox up", as a user would start it.
type sandboxCommand struct {
	process *os.Process
	output  *transcript
	kubectl kubectl
	exited  chan struct{}
	err     error // valid once exited is closed
}

func launchSandbox(t *testing.T, dir string, args ...string) *sandboxCommand {
	t.Helper()
	options := testOptions(dir)
	flags := []string{"up", "--dir=" + dir, "--crd-dir=" + options.CRDDir, "--kubernetes-version=" + options.KubernetesVersion}
	cmd := exec.Command(filepath.Join(sandboxtest.BinDir, "sandbox"), append(flags, args...)...)
	s := &sandboxCommand{output: &transcript{}, kubectl: kubectl{dir: dir, context: sandbox.OperatorContext}, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = s.output, s.output
	check(t, cmd.Start())
	s.process = cmd.Process
	go func() {
		s.err = cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() { _ = s.signal(t, syscall.SIGKILL) }) // Being killed is an error, but a wanted one.
	tailOnFailure(t, filepath.Join(dir, "logs", "hub-0.log"))
	return s
}

// sandboxUp returns once the sandbox has said that it is ready.
func sandboxUp(t *testing.T, dir string, args ...string) *sandboxCommand {
	t.Helper()
	defer acquireStartSlot()()
	s := launchSandbox(t, dir, args...)
	for timeout := time.After(2 * patience); !strings.Contains(s.output.String(), "\nsandbox ready\n"); {
		select {
		case <-s.exited:
			t.Fatalf("the sandbox exited with %v:\n%s", s.err, s.output)
		case <-timeout:
			t.Fatalf("the sandbox is not ready:\n%s", s.output)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return s
}

// signal returns the result of the program's exit.
func (s *sandboxCommand) signal(t *testing.T, sig syscall.Signal) error {
	t.Helper()
	_ = s.process.Signal(sig) // It fails only if the program has already exited.
	return s.wait(t)
}

func (s *sandboxCommand) wait(t *testing.T) error {
	t.Helper()
	select {
	case <-s.exited:
	case <-time.After(patience):
		t.Fatalf("the sandbox did not exit:\n%s", s.output)
	}
	return s.err
}
