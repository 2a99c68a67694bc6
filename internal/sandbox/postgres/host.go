package postgres

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	recordFile = "host.json"
	superuser  = "postgres"
	// unlimited keeps a service's own timeouts and standbys from holding up the sandbox's sessions.
	unlimited = "-c statement_timeout=0 -c lock_timeout=0 -c synchronous_commit=local"
)

// record is what a folder keeps from its first use.
type record struct {
	// Major is the version that wrote the data, and the only one that can read it.
	Major int `json:"major"`
	// Since is when the sandbox began to run databases. What it did before was simulated.
	Since time.Time `json:"since"`
	// Password is the superuser's in every server, and so in every backup too. Any local user can reach a loopback port.
	Password string `json:"password"`
}

// Host is a folder with the data and the archives of servers. Names of files are relative to it.
type Host struct {
	Programs Programs
	record   record
	root     *os.Root
	// dir is the folder again, for the programs.
	dir *os.File
}

// MajorIn returns the version that has used a folder, or 0 if none has.
func MajorIn(dir string) (int, error) {
	r, err := readRecord(dir)
	return r.Major, err
}

func readRecord(dir string) (r record, err error) {
	data, err := os.ReadFile(filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	err = json.Unmarshal(data, &r)
	return r, err
}

// Open makes the folder if it is new.
func Open(dir string, programs Programs) (h *Host, err error) {
	h = &Host{Programs: programs}
	if h.record, err = readRecord(dir); err != nil {
		return nil, err
	}
	if h.record.Major == 0 {
		h.record = record{Major: programs.Major, Since: time.Now().Truncate(time.Second), Password: rand.Text()}
		data, _ := json.Marshal(h.record) //nolint:gosec // The file is where the password is kept.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, recordFile), data, 0o600)); err != nil {
			return nil, err
		}
	}
	if h.root, err = os.OpenRoot(dir); err != nil {
		return nil, err
	}
	if h.dir, err = os.Open(dir); err != nil {
		return nil, errors.Join(err, h.root.Close())
	}
	return h, h.handOver(".")
}

// Close is for when every server has stopped.
func (h *Host) Close() { _, _ = h.root.Close(), h.dir.Close() }

// List returns the names in a folder, which need not exist.
func (h *Host) List(dir string) ([]string, error) {
	entries, err := fs.ReadDir(h.root.FS(), dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// Files returns the paths of all the files below a folder, relative to it and in order. The folder need not exist.
func (h *Host) Files(dir string) (files []string, err error) {
	err = fs.WalkDir(h.root.FS(), dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, strings.TrimPrefix(path, dir+"/"))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	slices.Sort(files)
	return files, err
}

// Remove deletes a folder with all that is in it.
func (h *Host) Remove(dir string) error { return h.root.RemoveAll(dir) }

// RemoveFile deletes a file, if it exists.
func (h *Host) RemoveFile(name string) error {
	if err := h.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (h *Host) exists(name string) bool {
	_, err := h.root.Stat(name)
	return err == nil
}

// handOver gives a file to the programs' user.
func (h *Host) handOver(name string) error {
	if user := h.Programs.User; user != nil {
		return h.root.Chown(name, int(user.Uid), int(user.Gid))
	}
	return nil
}

func (h *Host) makeDir(dir string) error {
	err := h.root.MkdirAll(dir, 0o700)
	for ; err == nil && dir != "."; dir = filepath.Dir(dir) {
		err = h.handOver(dir)
	}
	return err
}

func (h *Host) write(name string, data []byte) error {
	if err := h.root.WriteFile(name, data, 0o600); err != nil {
		return err
	}
	return h.handOver(name)
}

// path returns a file's path for the programs. Another user may be unable to enter the folders above
// this one, such as root's home, and so goes through an open descriptor of it.
func (h *Host) path(name string) string {
	if h.Programs.User != nil {
		return filepath.Join("/proc/self/fd/3", name)
	}
	return filepath.Join(h.dir.Name(), name)
}

func (h *Host) program(path string, args ...string) process.Spec {
	return process.Spec{
		Name: filepath.Base(path), Path: path, Args: args, Dir: "/", User: h.Programs.User, Files: []*os.File{h.dir},
		Env: []string{"LC_ALL=C", "HOME=/nonexistent", "PGPASSWORD=" + h.record.Password},
	}
}
