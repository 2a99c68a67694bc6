// Package postgres runs real PostgreSQL servers for the sandbox, on loopback and without root. It knows nothing of Kubernetes.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/servicehub/servicehub/internal/sandbox/conda"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const (
	// ShippedMajor is the version that the shipped plans name.
	ShippedMajor = 17
	// oldestMajor is the first with pg_read_all_data, which the readonly role is a member of.
	oldestMajor = 14
)

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) ((\d+)\S*)`)

// Programs is one installation of PostgreSQL.
type Programs struct {
	Dir     string
	Version string
	Major   int
	// User runs the programs. It is nil unless this process is root, which PostgreSQL refuses to be.
	User *syscall.Credential
}

// Source says where the programs may come from. The zero value suits a user's machine.
type Source struct {
	// Dir is the only folder to look in, if it is set.
	Dir string
	// Major is the only version to take, if it is set.
	Major int
	// Progress receives messages about downloads.
	Progress io.Writer
}

// Find takes the machine's PostgreSQL, or else installs it from conda-forge.
func (s Source) Find(ctx context.Context) (Programs, error) {
	if s.Dir != "" {
		return s.inspect(ctx, s.Dir)
	}
	var passedOver []error
	for _, dir := range machineFolders(ctx) {
		programs, err := s.inspect(ctx, dir)
		if err == nil {
			return programs, nil
		}
		passedOver = append(passedOver, err)
	}
	programs, err := s.fromConda(ctx)
	if err != nil {
		return Programs{}, errors.Join(append(passedOver, err)...)
	}
	return programs, nil
}

func machineFolders(ctx context.Context) (dirs []string) {
	if path, err := exec.LookPath("postgres"); err == nil {
		// The other programs are beside the server itself, and may not be beside a link to it.
		if path, err = filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	if output, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(output)))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // The pattern is well formed.
	slices.Reverse(debian)
	return append(dirs, debian...)
}

func (s Source) fromConda(ctx context.Context) (Programs, error) {
	// Root's own cache is closed to the user that runs the programs.
	cache := "/var/cache"
	if os.Geteuid() != 0 {
		var err error
		if cache, err = os.UserCacheDir(); err != nil {
			return Programs{}, err
		}
	}
	cache = filepath.Join(cache, "servicehub")
	lock, err := conda.Lock(cache)
	if err != nil {
		return Programs{}, err
	}
	defer lock.Close()
	major := strconv.Itoa(cmp.Or(s.Major, ShippedMajor))
	prefix := conda.Prefix(filepath.Join(cache, "postgresql-"+major))
	if !prefix.Complete() {
		if err := prefix.Install(ctx, cmp.Or(s.Progress, io.Discard), "postgresql="+major, "pgvector"); err != nil {
			return Programs{}, err
		}
	}
	return s.inspect(ctx, prefix.Bin())
}

// inspect runs the programs as the user that will, who may be unable to enter the folder.
func (s Source) inspect(ctx context.Context, dir string) (p Programs, err error) {
	if p.Dir, err = filepath.Abs(dir); err != nil {
		return p, err
	}
	for _, name := range []string{"initdb", "pg_basebackup", "pg_controldata", "psql"} {
		if _, err := exec.LookPath(p.Path(name)); err != nil {
			return p, err
		}
	}
	if p.User, err = unprivileged(); err != nil {
		return p, err
	}
	try := func(name string, args ...string) (string, error) {
		return process.Spec{Name: p.Path(name), Path: p.Path(name), Args: args, Dir: "/", User: p.User}.Output(ctx)
	}
	// This makes nothing, and fails where initdb would, as for a user ID that has no name.
	if _, err := try("initdb", "--show", "--pgdata=/nonexistent"); err != nil {
		return p, err
	}
	output, err := try("postgres", "--version")
	match := versionPattern.FindStringSubmatch(output)
	if match == nil {
		return p, errors.Join(fmt.Errorf("%s does not tell its version", p.Path("postgres")), err)
	}
	p.Version = match[1]
	p.Major, _ = strconv.Atoi(match[2]) // The pattern matched digits.
	if p.Major < oldestMajor {
		return p, fmt.Errorf("%s has PostgreSQL %s, and the sandbox needs %d or later", dir, p.Version, oldestMajor)
	} else if s.Major != 0 && p.Major != s.Major {
		return p, fmt.Errorf("%s has PostgreSQL %s, not %d", dir, p.Version, s.Major)
	}
	return p, nil
}

// Path returns the path of one of the programs.
func (p Programs) Path(name string) string { return filepath.Join(p.Dir, name) }

func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
