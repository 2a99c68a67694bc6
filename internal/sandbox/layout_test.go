package sandbox

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestEnvFileSurvivesAnyFolderName(t *testing.T) {
	dir := layout(filepath.Join(t.TempDir(), `it's a "$HOME" folder`))
	lock, err := dir.create("/bin/sh")
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	output, err := exec.Command("/bin/sh", "-c", `. "$0" && echo "$KUBECONFIG" && command -v kubectl`, dir.path("env")).CombinedOutput()
	if want := dir.path("kubeconfig") + "\n" + dir.path("bin", "kubectl") + "\n"; err != nil || string(output) != want {
		t.Errorf("got %q (%v), want %q", output, err, want)
	}
}

func TestTwoSandboxesCannotShareAFolder(t *testing.T) {
	dir := layout(t.TempDir())
	lock, err := dir.create("/bin/sh")
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := dir.create("/bin/sh"); err == nil || !strings.Contains(err.Error(), "another sandbox") {
		t.Errorf("got %v", err)
	}
}
