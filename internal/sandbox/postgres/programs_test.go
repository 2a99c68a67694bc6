package postgres

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// installation is a folder of programs that only print a version. Any user can run them.
func installation(t *testing.T, version string, programs ...string) string {
	dir := t.TempDir()
	for _, folder := range []string{dir, filepath.Dir(dir)} {
		if err := os.Chmod(folder, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range programs {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var allPrograms = []string{"postgres", "initdb", "pg_basebackup", "pg_controldata", "psql"}

func TestAFolderIsTakenOnlyIfItIsWholeAndOfTheRightVersion(t *testing.T) {
	for name, c := range map[string]struct {
		source Source
		want   string
	}{
		"a whole one":      {Source{Dir: installation(t, "16.4 (Debian 16.4-1)", allPrograms...)}, ""},
		"only the client":  {Source{Dir: installation(t, "16.4", "psql")}, "initdb"},
		"too old":          {Source{Dir: installation(t, "13.2", allPrograms...)}, "needs 14 or later"},
		"not that of data": {Source{Dir: installation(t, "16.4", allPrograms...), Major: 15}, "has PostgreSQL 16.4, not 15"},
	} {
		programs, err := c.source.Find(t.Context())
		if c.want == "" && (err != nil || programs.Version != "16.4" || programs.Major != 16) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %+v, %v", name, programs, err)
		}
	}
}

func TestTheServerOnThePathIsFoundThroughALink(t *testing.T) {
	whole, path := installation(t, "16.4", allPrograms...), t.TempDir()
	if err := os.Symlink(filepath.Join(whole, "postgres"), filepath.Join(path, "postgres")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", path)
	if programs, err := (Source{}).Find(t.Context()); err != nil || programs.Version != "16.4" {
		t.Errorf("got %+v, %v", programs, err)
	}
}

func TestAnArchiveHasNoNameThatAShellOrAPathWouldRead(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "a b", "a;b", "$(a)", "-a", "a%p"} {
		_, asBucket := NewArchive(name, "orders")
		if _, asServer := NewArchive("backups", name); asBucket == nil || asServer == nil {
			t.Errorf("%q was taken", name)
		}
	}
}
