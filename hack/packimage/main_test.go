package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/servicehub/servicehub/test/apitest"
)

// pack returns the path of an image that holds one program.
func pack(t *testing.T, mode fs.FileMode, modified time.Time) string {
	t.Helper()
	folder, output := t.TempDir(), filepath.Join(t.TempDir(), "image.tar")
	program := filepath.Join(folder, "program")
	apitest.Check(t, errors.Join(os.WriteFile(program, []byte("code"), mode), os.Chtimes(program, modified, modified)))
	apitest.Check(t, run([]string{"--name=localhost:5000/app:1", "--output", output, folder}))
	return output
}

func TestTheBuildersClockAndUmaskLeaveNoTrace(t *testing.T) {
	first, firstErr := os.ReadFile(pack(t, 0o700, time.Unix(1e9, 0)))
	second, secondErr := os.ReadFile(pack(t, 0o755, time.Now()))
	apitest.Check(t, errors.Join(firstErr, secondErr))
	if !bytes.Equal(first, second) {
		t.Error("two builds of one program differ")
	}
}

func TestAnyUserCanRunAPackedProgram(t *testing.T) {
	image, err := tarball.ImageFromPath(pack(t, 0o700, time.Now()), nil)
	apitest.Check(t, err)
	files := mutate.Extract(image)
	defer files.Close()
	header, err := tar.NewReader(files).Next()
	apitest.Check(t, err)
	if header.Name != "program" || header.Mode != 0o755 {
		t.Errorf("the image starts with %s, mode %o; want program, mode 755", header.Name, header.Mode)
	}
}

func TestANameNeedsATag(t *testing.T) {
	for _, name := range []string{"app", "localhost:5000/app"} {
		err := run([]string{"--name", name, "--output", filepath.Join(t.TempDir(), "image.tar"), t.TempDir()})
		if err == nil || !strings.Contains(err.Error(), "no tag") {
			t.Errorf("%s: got %v, want it refused for having no tag", name, err)
		}
	}
}
