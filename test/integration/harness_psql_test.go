package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/servicehub/servicehub/test/sandboxtest"
)

// psql runs "sandbox psql" for one binding, named as PROJECT/BINDING.
type psql struct{ dir, binding string }

func (p *project) psql(binding string) psql { return psql{p.env.Dir(), p.name + "/" + binding} }

// try runs each statement in a transaction of its own, and returns the rows with no header.
func (p psql) try(t *testing.T, statements ...string) (string, error) {
	args := []string{"psql", "--dir", p.dir, p.binding, "--", "--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "--command", statement)
	}
	cmd := exec.CommandContext(deadline(t), filepath.Join(sandboxtest.BinDir, "sandbox"), args...)
	cmd.Env = append(cmd.Environ(), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("sandbox psql %s %q: %w: %s", p.binding, statements, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

func (p psql) run(t *testing.T, statements ...string) string {
	t.Helper()
	output, err := p.try(t, statements...)
	check(t, err)
	return output
}

func (p psql) fails(t *testing.T, want string, statements ...string) {
	t.Helper()
	if output, err := p.try(t, statements...); err == nil || !strings.Contains(output, want) {
		t.Errorf("%s %q: got %v and %q, want a failure with %q", p.binding, statements, err, output, want)
	}
}

func (p psql) awaits(t *testing.T, query, want string) {
	t.Helper()
	eventually(t, query+" returns "+want, func() error {
		got, err := p.try(t, query)
		if err != nil {
			return err
		}
		return expectEqual(want, got)
	})
}
