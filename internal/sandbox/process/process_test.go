package process

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func startShell(t *testing.T, script string, grace time.Duration) *Process {
	t.Helper()
	dir := t.TempDir()
	p := New(Spec{
		Name: "shell", Path: "/bin/sh", Args: []string{"-c", script},
		Log: filepath.Join(dir, "log"), PIDFile: filepath.Join(dir, "pid"), Grace: grace,
	})
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func await(t *testing.T, p *Process, condition func() bool) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return p.Await(ctx, func(context.Context) error {
		if condition() {
			return nil
		}
		return errors.New("not yet")
	})
}

func awaitLog(t *testing.T, p *Process, text string) {
	t.Helper()
	if err := await(t, p, func() bool { return strings.Contains(Tail(p.Spec().Log, 1000), text) }); err != nil {
		t.Fatal(err)
	}
}

func TestKilledProgramIsRestartedAndItsPIDFileFollows(t *testing.T) {
	p := startShell(t, "exec sleep 600", 0)
	first := p.PID()
	if err := p.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := await(t, p, p.Running); err != nil {
		t.Fatal(err)
	}
	noted, err := os.ReadFile(p.Spec().PIDFile)
	if err != nil {
		t.Fatal(err)
	}
	if p.PID() == first || strings.TrimSpace(string(noted)) != strconv.Itoa(p.PID()) {
		t.Errorf("first pid %d, now %d, pid file %q", first, p.PID(), noted)
	}
}

func TestStopEndsAPausedProgramThatIgnoresSIGTERM(t *testing.T) {
	p := startShell(t, "trap '' TERM; echo up; exec sleep 600", 50*time.Millisecond)
	awaitLog(t, p, "up")
	pid := p.PID()
	if err := p.Pause(); err != nil {
		t.Fatal(err)
	}
	p.Stop()
	if err := syscall.Kill(pid, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("signalling the stopped program gave %v", err)
	}
	if _, err := os.Stat(p.Spec().PIDFile); err == nil {
		t.Error("the pid file remains")
	}
}

func TestAwaitQuotesTheLogOfAProgramThatKeepsDying(t *testing.T) {
	p := startShell(t, "echo unknown flag; exit 1", 0)
	err := await(t, p, func() bool { return false })
	if err == nil || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "unknown flag") {
		t.Errorf("got %v", err)
	}
}

func TestChildrenDoNotInheritTheUsersProxy(t *testing.T) {
	t.Setenv("https_proxy", "http://127.0.0.1:1")
	t.Setenv("NO_PROXY", "*")
	p := startShell(t, `echo "[$https_proxy$NO_PROXY]"; exec sleep 600`, 0)
	awaitLog(t, p, "]")
	if got := Tail(p.Spec().Log, 1); got != "[]" {
		t.Errorf("the child saw %s", got)
	}
}
