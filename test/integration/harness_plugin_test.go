package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// pluginRun is what "kubectl dataplane" printed.
type pluginRun struct{ line, stdout, stderr string }

// dataplane runs the plugin through kubectl, and fails the test on any other exit code.
func (k kubectl) dataplane(t *testing.T, wantCode int, args ...string) pluginRun {
	t.Helper()
	cmd := k.command(deadline(t))
	// kubectl takes no flag before the name of a plugin.
	cmd.Args = slices.Concat(cmd.Args[:1], []string{"dataplane"}, args, cmd.Args[1:])
	return k.runWithPlugin(t, cmd, wantCode)
}

func (k kubectl) runWithPlugin(t *testing.T, cmd *exec.Cmd, wantCode int) pluginRun {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Env = append(cmd.Env, "PATH="+filepath.Join(k.dir, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(t, err)
	}
	run := pluginRun{strings.Join(cmd.Args[1:], " "), stdout.String(), stderr.String()}
	if code := cmd.ProcessState.ExitCode(); code != wantCode {
		t.Fatalf("kubectl %s: exit code %d, want %d\n%s%s", run.line, code, wantCode, run.stderr, run.stdout)
	}
	if strings.ContainsAny(run.stdout+run.stderr, "\x1b\r") {
		t.Errorf("kubectl %s: terminal codes in a pipe: %q", run.line, run.stdout+run.stderr)
	}
	return run
}

// prints expects the texts on stdout. The method says expects them on stderr.
func (r pluginRun) prints(t *testing.T, texts ...string) pluginRun {
	t.Helper()
	return r.expect(t, r.stdout, texts)
}

func (r pluginRun) says(t *testing.T, texts ...string) pluginRun {
	t.Helper()
	return r.expect(t, r.stderr, texts)
}

func (r pluginRun) expect(t *testing.T, stream string, texts []string) pluginRun {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(stream, text) {
			t.Errorf("kubectl %s: no %q in:\n%s", r.line, text, stream)
		}
	}
	return r
}
