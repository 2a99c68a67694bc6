//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// recoveryBlock returns the first block of code under a heading of the page "Get your data back".
func recoveryBlock(t *testing.T, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, "../../docs/projects/recovery.md"), "# "+heading+"\n")
	blocks := strings.SplitN(section, "```", 3)
	if len(blocks) < 3 {
		t.Fatalf("the manual has no code under the heading %q", heading)
	}
	_, code, _ := strings.Cut(blocks[1], "\n")
	return code
}

// followManual runs that block as the Project's admin. It takes more variables, each as "NAME=value".
func (d *database) followManual(t *testing.T, heading string, variables ...string) {
	t.Helper()
	asAdmin := "kubectl() { command " + strings.Join(admin.args, " ") + ` "$@"; }` + "\n"
	command{args: []string{"env", "SERVICE=" + d.name, "SERVICE_UID=" + d.uid}}.with(variables...).
		run(t, "sh", "-euc", asAdmin+recoveryBlock(t, heading))
}
