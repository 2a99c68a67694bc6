package integration

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

// guideBlock matches a block of commands, or of what the commands before it print.
var guideBlock = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$")

// varying matches what differs between runs: the guide's <placeholders>, and the width of columns.
var varying = regexp.MustCompile(`<[a-z]+>| +`)

// readGuide returns the commands of a page in docs/projects, and a pattern for what the page says that they print.
func readGuide(t *testing.T, page, pagesProject, project string) (script, promised string) {
	t.Helper()
	guide, err := os.ReadFile(filepath.Join(sandboxtest.RepoRoot, "docs", "projects", page))
	check(t, err)
	script, promised = "set -euo pipefail\n", "(?s)"
	for _, block := range guideBlock.FindAllStringSubmatch(strings.ReplaceAll(string(guide), pagesProject, project), -1) {
		if block[1] == "sh" {
			script += block[2]
			continue
		}
		promised += ".*" + varying.ReplaceAllStringFunc(regexp.QuoteMeta(block[2]), func(text string) string { return either(text[0] == ' ', " +", `\S+`) })
	}
	return script, promised
}

// runGuide runs a page's commands in the repository's root.
func runGuide(t *testing.T, e *env, script, promised string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", script)
	// A kubectl that is still waiting would keep the output open.
	shell.Dir, shell.WaitDelay = sandboxtest.RepoRoot, time.Second
	shell.Env = slices.Concat(e.kubectl().command(t.Context()).Env,
		[]string{sandbox.DirVariable + "=" + e.Dir(), "PSQLRC=/dev/null", "LC_ALL=C", "TMPDIR=" + t.TempDir()})
	output := runToExit(t, shell, 0).stdout
	// psql pads a table's header with a space that the guide does not show.
	if !regexp.MustCompile(promised).MatchString(strings.ReplaceAll(output, " \n", "\n")) {
		t.Errorf("the guide promises other output than:\n%s", output)
	}
}

func TestTheWalkThroughWorksAsWritten(t *testing.T) {
	t.Parallel()
	p := databaseEnv(t).newProject(t)
	p.newCluster(t, sandbox.DemoCluster)
	script, promised := readGuide(t, "walkthrough.md", sandbox.UngrantedProject, p.name)
	if !strings.Contains(script, "RestoreToNew") || !strings.Contains(promised, "rows") {
		t.Fatalf("the guide's commands were not found:\n%s", script)
	}
	runGuide(t, p.env, script, promised)
}
