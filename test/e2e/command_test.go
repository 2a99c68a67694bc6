//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	hubNamespace    = "kube-dc-services"
	runnerNamespace = "kube-dc-service-runner"
	project         = "acme-prod"
	group           = "services.kube-dc.com"
)

// patience bounds each wait. It is meant for two busy cores.
var patience = flag.Duration("patience", 6*time.Minute, "The longest wait for anything.")

// state is the folder of the cluster's certificates, kubeconfigs and volumes.
var state = os.Getenv("SERVICEHUB_E2E_STATE")

// prepared returns the path of what hack/e2e has built. The pattern must have one match.
func prepared(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(state, "..", pattern))
	if len(paths) != 1 {
		t.Fatalf("%s matches %v in %s, want one: %v", pattern, paths, filepath.Dir(state), err)
	}
	return paths[0]
}

// command is a program with its first arguments, and its input.
type command struct {
	args  []string
	input string
}

var (
	// operator administers the cluster, as the management cluster and as the tenant's.
	operator = command{args: []string{"kubectl"}}
	// admin has only the rights of the Project's admin.
	admin = operator.with("--as=ada", "--as-group=acme:org-admin", "--namespace", project)
	helm  = command{args: []string{"helm", "--namespace", hubNamespace}}
	// worker starts, kills and enters the workers, and loadImages gives the nodes more images.
	worker     = command{args: []string{"../../hack/e2e/worker.sh"}}
	loadImages = command{args: []string{"../../hack/e2e/load.sh"}}
)

func (c command) with(args ...string) command {
	c.args = slices.Concat(c.args, args)
	return c
}

func (c command) in(namespace string) command { return c.with("--namespace", namespace) }

func (c command) reading(input string) command {
	c.input = input
	return c
}

func (c command) try(t *testing.T, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), *patience)
	defer cancel()
	args = slices.Concat(c.args, args)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(c.input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

func (c command) run(t *testing.T, args ...string) string {
	t.Helper()
	output, err := c.try(t, args...)
	check(t, err)
	return output
}

func (c command) apply(t *testing.T, manifest string) {
	t.Helper()
	c.reading(manifest).run(t, "apply", "--server-side", "--filename=-")
}

// get prints a JSONPath of an object, such as "secret/name", or of a list.
func (c command) get(t *testing.T, object, path string) string {
	t.Helper()
	return c.run(t, "get", object, "--output=jsonpath="+path)
}

func (c command) await(t *testing.T, object, path, want string) {
	t.Helper()
	eventually(t, func() error {
		got, err := c.try(t, "get", object, "--output=jsonpath="+path)
		if err == nil && got != want {
			err = fmt.Errorf("%s of %s is %q, want %q", path, object, got, want)
		}
		return err
	})
}

// awaitAny waits for a JSONPath to print something, and returns that.
func (c command) awaitAny(t *testing.T, object, path string) (got string) {
	t.Helper()
	eventually(t, func() (err error) {
		if got, err = c.try(t, "get", object, "--output=jsonpath="+path); err == nil && got == "" {
			err = fmt.Errorf("%s has no %s", object, path)
		}
		return err
	})
	return got
}

func (c command) patch(t *testing.T, object, patch string) {
	t.Helper()
	c.run(t, "patch", object, "--type=merge", "--patch", patch)
}

func (c command) exists(t *testing.T, object string) bool {
	t.Helper()
	return c.run(t, "get", object, "--ignore-not-found", "--output=name") != ""
}

func condition(conditionType, field string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type=="%s")].%s}`, conditionType, field)
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	deadline := time.After(*patience)
	for {
		err := attempt()
		if err == nil {
			return
		}
		select {
		case <-deadline:
			t.Fatalf("after %s: %v", *patience, err)
		case <-time.After(time.Second):
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func expectRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want a refusal that says %q", err, cause)
	}
}

func expectText(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("%s: %q lacks %q", what, got, part)
		}
	}
}

// expectWithin also logs the time, which the manual's figures come from.
func expectWithin(t *testing.T, what string, took, limit time.Duration) {
	t.Helper()
	t.Logf("measured: %s: %.1f s", what, took.Seconds())
	if took > limit {
		t.Errorf("%s: want at most %s", what, limit)
	}
}

// runAdvice runs the command that ends a message, as a user would paste it.
func runAdvice(t *testing.T, message string) {
	t.Helper()
	_, line, found := strings.Cut(message, "run: ")
	if !found {
		t.Fatalf("the message has no command: %s", message)
	}
	command{args: []string{"sh", "-c", line}}.run(t)
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return strings.TrimSpace(string(content))
}

// fields are the values of a manifest's ${NAME} marks.
type fields map[string]string

func manifest(t *testing.T, name string, values fields) string {
	t.Helper()
	return os.Expand(readFile(t, "testdata", name), func(key string) string { return values[key] })
}
