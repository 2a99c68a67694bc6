// Package integration tests the built programs against real Kubernetes servers.
//
// Most tests share one sandbox and take a Project each:
//
//	t.Parallel()
//	project := sharedEnv(t).newProject(t)
//	cluster := project.activeCluster(t, "db")
//
// A test that needs other hub flags, disturbs the hub or edits the shipped
// catalog takes a privateEnv instead.
package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// defaultParallelism bounds the live clusters. Tests mostly wait, so more of
// them can run than there are cores.
const defaultParallelism = "8"

var (
	// repoRoot holds go.mod, and binDir the built programs.
	repoRoot, binDir string
	// workDir holds every sandbox of this run. It is kept if a test fails.
	workDir string
)

func TestMain(m *testing.M) {
	runAsProgram()
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	stopShared()
	if code != 0 {
		fmt.Fprintln(os.Stderr, "Logs and state are kept in", workDir)
	} else if err := os.RemoveAll(workDir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func setUp() (err error) {
	if err := flag.Set("test.parallel", defaultParallelism); err != nil {
		return err
	}
	flag.Parse()
	// Clients complain about every outage that the tests cause on purpose.
	klog.SetLogger(logr.Discard())

	if repoRoot, err = filepath.Abs("../.."); err != nil {
		return err
	}
	binDir = filepath.Join(repoRoot, "bin")
	build := exec.Command("go", "build", "-o", binDir+"/", "./cmd/...")
	build.Dir = repoRoot
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	workDir, err = os.MkdirTemp("", "servicehub-test-")
	return err
}
