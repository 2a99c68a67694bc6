// Package sandboxtest prepares a test binary that runs sandboxes. It builds the
// programs, keeps the state of failed tests, and reports the programs' data races.
package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/sandbox"
)

// Main sets these folders before any test runs.
var (
	// RepoRoot holds go.mod.
	RepoRoot string
	// BinDir holds the built programs.
	BinDir string
	// WorkDir holds every sandbox of the run. It is kept if the run fails.
	WorkDir string

	crdDir string
)

// Main is the TestMain of a package directly below test/. The function run runs
// the tests, stops every sandbox, and returns the exit code.
func Main(run func() int) {
	err := setUp()
	if err == nil {
		err = tearDown(run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func setUp() (err error) {
	// Clients complain about every outage that the tests cause on purpose.
	klog.SetLogger(logr.Discard())
	// This process is also the etcd and the stand-ins of every sandbox, and is short of processor time, not of memory.
	debug.SetGCPercent(300)
	if RepoRoot, err = filepath.Abs("../.."); err != nil {
		return err
	}
	BinDir = filepath.Join(RepoRoot, "bin")
	if raceDetectorOn() {
		BinDir = filepath.Join(BinDir, "race")
	}
	if err := Build(BinDir+"/", "./cmd/..."); err != nil {
		return err
	}
	if WorkDir, err = os.MkdirTemp("", "servicehub-test-"); err != nil {
		return err
	}
	if upstream := os.Getenv("SERVICEHUB_CRD_DIR"); upstream != "" {
		crdDir = filepath.Join(WorkDir, "crds")
		err = copyWithoutDescriptions(upstream, crdDir)
	}
	return errors.Join(err, logRaces())
}

func tearDown(code int) error {
	if err := loggedRaces(); err != nil || code != 0 {
		return errors.Join(err, fmt.Errorf("the run failed; its logs and state are kept in %s", WorkDir))
	}
	return os.RemoveAll(WorkDir)
}

// Build is "go build -o", with the race detector if the test binary has it.
func Build(output, packages string) error {
	build := exec.Command("go", "build", fmt.Sprint("-race=", raceDetectorOn()), "-o", output, packages)
	build.Dir = RepoRoot
	if log, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", packages, err, log)
	}
	return nil
}

// Options describes a sandbox in dir that has the catalog and no Project.
func Options(dir string) sandbox.Options {
	return sandbox.Options{
		Dir: dir, BinDir: BinDir, CRDDir: crdDir, KubernetesVersion: os.Getenv("SERVICEHUB_KUBERNETES_VERSION"),
		Seed: sandbox.SeedCatalog, Lean: true,
	}
}

// Dir is like t.TempDir, but the folder is kept if the test fails.
func Dir(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(WorkDir, name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
