package integration

import (
	"bufio"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// pluginRun is what "kubectl dataplane" printed.
type pluginRun struct{ line, stdout, stderr string }

// dataplane runs the plugin through kubectl, and fails the test on any other exit code.
func (k kubectl) dataplane(t *testing.T, wantCode int, args ...string) pluginRun {
	t.Helper()
	return runToExit(t, k.dataplaneCommand(t, args), wantCode)
}

func (k kubectl) dataplaneCommand(t *testing.T, args []string) *exec.Cmd {
	cmd := k.command(deadline(t))
	// kubectl takes no flag before the name of a plugin.
	cmd.Args = slices.Concat(cmd.Args[:1], []string{"dataplane"}, args, cmd.Args[1:])
	return cmd
}

// confirmAfter answers yes to the plugin's question, calling meanwhile between the two.
func (k kubectl) confirmAfter(t *testing.T, meanwhile func(), args ...string) pluginRun {
	t.Helper()
	return k.answerAfter(t, "?", "yes", meanwhile, 0, args...)
}

// answerAfter answers the question that ends with the prompt, calling meanwhile between the two.
func (k kubectl) answerAfter(t *testing.T, prompt, answer string, meanwhile func(), wantCode int, args ...string) pluginRun {
	t.Helper()
	var stdout strings.Builder
	cmd := k.dataplaneCommand(t, args)
	cmd.Stdin, cmd.Stdout = nil, &stdout
	stdin, err := cmd.StdinPipe()
	check(t, err)
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	said := bufio.NewReader(stderr)
	var question string
	for err == nil && !strings.HasSuffix(question, prompt) {
		var more string
		more, err = said.ReadString(prompt[len(prompt)-1])
		question += more
	}
	if err == nil {
		meanwhile()
		_, err = io.WriteString(stdin, answer+"\n")
	}
	rest, readErr := io.ReadAll(said)
	_ = cmd.Wait() // The exit code is checked below.
	if err := errors.Join(err, readErr); err != nil {
		t.Fatalf("kubectl dataplane %v: %v\n%s%s", args, err, question, rest)
	}
	return endedRun(t, cmd, wantCode, stdout.String(), question+string(rest))
}

func runToExit(t *testing.T, cmd *exec.Cmd, wantCode int) pluginRun {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		check(t, err)
	}
	return endedRun(t, cmd, wantCode, stdout.String(), stderr.String())
}

// endedRun checks what holds for every run of the plugin.
func endedRun(t *testing.T, cmd *exec.Cmd, wantCode int, stdout, stderr string) pluginRun {
	t.Helper()
	run := pluginRun{strings.Join(cmd.Args[1:], " "), stdout, stderr}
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
