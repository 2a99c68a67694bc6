package integration

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/servicehub/servicehub/internal/sandbox"
)

// kubectl runs the real kubectl under one context of a sandbox's kubeconfig.
type kubectl struct{ dir, context, input string }

// kubectl acts as the operator.
func (e *env) kubectl() kubectl { return kubectl{dir: e.Dir(), context: sandbox.OperatorContext} }

// kubectl acts as a role, by default in the Project's namespace.
func (p *project) kubectl(role sandbox.Role) kubectl { return p.env.kubectl().as(role.Context(p.name)) }

// as switches to another context, such as a cluster's.
func (k kubectl) as(context string) kubectl {
	k.context = context
	return k
}

// stdin supplies what "-f -" reads.
func (k kubectl) stdin(input string) kubectl {
	k.input = input
	return k
}

func (k kubectl) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(k.dir, "bin", "kubectl"), append([]string{"--context=" + k.context}, args...)...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+filepath.Join(k.dir, "kubeconfig"), "KUBECACHEDIR="+filepath.Join(k.dir, "kubectl-cache"), "KUBERC=off",
		// kubectl looks for its plugins here.
		"PATH="+filepath.Join(k.dir, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
		// A short-lived kubectl spends much of its time on garbage collection.
		"GOGC=off", "GOMEMLIMIT=512MiB", "GOMAXPROCS=1")
	cmd.Stdin = strings.NewReader(k.input)
	return cmd
}

// try returns both streams; warnings are on stderr.
func (k kubectl) try(t *testing.T, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	cmd := k.command(deadline(t), args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("kubectl --context %s %s: %w: %s", k.context, strings.Join(args, " "), err, errOut.String())
	}
	return out.String(), errOut.String(), err
}

// run fails the test unless the command succeeds, and returns its output.
func (k kubectl) run(t *testing.T, args ...string) string {
	t.Helper()
	stdout, _, err := k.try(t, args...)
	check(t, err)
	return stdout
}

// fails fails the test unless the command fails with want in its message.
func (k kubectl) fails(t *testing.T, want string, args ...string) {
	t.Helper()
	if stdout, stderr, err := k.try(t, args...); err == nil || !strings.Contains(stderr, want) {
		t.Errorf("kubectl --context %s %s: want a failure with %q, got:\n%s%s", k.context, strings.Join(args, " "), want, stdout, stderr)
	}
}

// follow runs a command such as "get -w" until the test ends.
func (k kubectl) follow(t *testing.T, args ...string) *transcript {
	t.Helper()
	output := &transcript{}
	cmd := k.command(t.Context(), args...)
	cmd.Stdout, cmd.Stderr = output, output
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test's context kills it.
	return output
}

// transcript collects the output of a running program.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *transcript) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *transcript) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await waits until the output holds the texts in this order.
func (o *transcript) await(t *testing.T, texts ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the output shows %q", texts), func() error {
		all := o.String()
		rest := all
		for _, text := range texts {
			var found bool
			if _, rest, found = strings.Cut(rest, text); !found {
				return fmt.Errorf("it is:\n%s", all)
			}
		}
		return nil
	})
}
