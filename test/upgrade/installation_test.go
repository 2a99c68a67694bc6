//go:build upgrade

package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/sandbox"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/internal/sandbox/postgres"
	"github.com/servicehub/servicehub/internal/sandbox/process"
	"github.com/servicehub/servicehub/test/apitest"
	"github.com/servicehub/servicehub/test/sandboxtest"
)

const (
	releasedVersion, releasedCommit = "0.1.0", "2a0c9a1"
	// patience outlasts a heartbeat timeout and an election.
	patience = 100 * time.Second
)

// installation is a sandbox whose hub and runner can be exchanged. Its roles are those of this build, which the chart upgrades first.
type installation struct {
	*sandbox.Sandbox
	t *testing.T
	// programs is a folder of links.
	programs string
	projects []*project
}

func startReleased(t *testing.T) *installation {
	i := &installation{t: t, programs: sandboxtest.Dir(t, "programs")}
	source := i.buildReleased()
	for name, from := range map[string]string{"apiserver": source, "runner": source, "sandbox": sandboxtest.BinDir, "kubectl-dataplane": sandboxtest.BinDir} {
		i.use(name, from)
	}
	options := sandboxtest.Options(sandboxtest.Dir(t, "sandbox"))
	options.BinDir, options.Replicas, options.Seed = i.programs, 2, sandbox.SeedNothing
	options.PostgreSQL = &postgres.Source{Major: postgres.ShippedMajor}
	var err error
	i.Sandbox, err = sandbox.Start(t.Context(), options)
	i.check(err)
	t.Cleanup(i.Stop)
	i.publish(os.DirFS(filepath.Join(source, "artifacts")))
	return i
}

// buildReleased returns the folder of the release's source, with its programs at the top.
func (i *installation) buildReleased() string {
	dir := sandboxtest.Dir(i.t, releasedVersion)
	archive := filepath.Join(dir, "source.tar")
	for _, command := range [][]string{
		{"git", "-C", sandboxtest.RepoRoot, "archive", "--output", archive, releasedCommit},
		{"tar", "-C", dir, "-xf", archive},
		{"go", "build", "-C", dir, "-o", "./", "./cmd/apiserver", "./cmd/runner"},
	} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			i.t.Fatalf("%v: %v\n%s", command, err, output)
		}
	}
	return dir
}

// use takes effect at the program's next start.
func (i *installation) use(program, dir string) {
	link := filepath.Join(i.programs, program)
	i.check(errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(dir, program), link)))
}

func (i *installation) restart(p *process.Process) {
	p.Stop()
	i.check(p.Start())
}

func (i *installation) publishCatalog() { i.publish(artifacts.Manifests) }

func (i *installation) publish(manifests fs.FS) {
	objects, err := kube.Load(manifests, "chart/files/policies/*.yaml", "clusterprofiles/*.yaml", "catalog/*.yaml")
	i.check(err)
	client, err := kube.NewClient(i.OperatorConfig())
	i.check(err)
	i.eventually("the catalog is published", func() error { return client.Apply(i.t.Context(), objects...) })
}

func (i *installation) check(err error) {
	i.t.Helper()
	apitest.Check(i.t, err)
}

func (i *installation) eventually(what string, condition func() error) {
	i.t.Helper()
	ctx, cancel := context.WithTimeout(i.t.Context(), patience)
	defer cancel()
	if err := kube.Until(ctx, condition); err != nil {
		i.t.Fatalf("waiting until %s: %v", what, err)
	}
}

// tryKubectl runs as the operator, unless the arguments name another context.
func (i *installation) tryKubectl(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(i.t.Context(), patience)
	defer cancel()
	var problems bytes.Buffer
	command := exec.CommandContext(ctx, i.Kubectl(), append([]string{"--kubeconfig=" + i.Kubeconfig(), "--cache-dir=" + filepath.Join(i.Dir(), "kubectl-cache")}, args...)...)
	command.Stdin, command.Stderr = strings.NewReader(input), &problems
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %v: %w: %s", args, err, &problems)
	}
	return string(output), nil
}
