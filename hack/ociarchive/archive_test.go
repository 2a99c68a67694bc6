package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func pack(t *testing.T, mode fs.FileMode, modified time.Time) []byte {
	t.Helper()
	folder := t.TempDir()
	program := filepath.Join(folder, "program")
	if err := errors.Join(os.WriteFile(program, []byte("code"), mode), os.Chtimes(program, modified, modified)); err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	if err := (image{name: "localhost:5000/app:1", architecture: "amd64", layers: []string{folder}}).write(&packed); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestTheBuildersClockAndUmaskLeaveNoTrace(t *testing.T) {
	if !bytes.Equal(pack(t, 0o700, time.Unix(1e9, 0)), pack(t, 0o755, time.Now())) {
		t.Error("two builds of one program differ")
	}
}

func TestAnyUserCanRunAPackedProgram(t *testing.T) {
	// The lowest layer is the archive's first entry.
	outer := tar.NewReader(bytes.NewReader(pack(t, 0o700, time.Now())))
	if _, err := outer.Next(); err != nil {
		t.Fatal(err)
	}
	header, err := tar.NewReader(outer).Next()
	if err != nil {
		t.Fatal(err)
	}
	if header.Name != "program" || header.Mode != 0o755 {
		t.Errorf("the layer starts with %s, mode %o; want program, mode 755", header.Name, header.Mode)
	}
}

func TestANameNeedsATag(t *testing.T) {
	for _, name := range []string{"app", "localhost:5000/app"} {
		if err := (image{name: name}).write(io.Discard); err == nil || !strings.Contains(err.Error(), "no tag") {
			t.Errorf("%s: got %v, want it refused for having no tag", name, err)
		}
	}
}
