// Package conda installs programs from conda-forge.
package conda

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Prefix is the folder of a conda environment.
type Prefix string

// Bin is the folder of its programs.
func (p Prefix) Bin() string { return filepath.Join(string(p), "bin") }

func (p Prefix) marker() string { return filepath.Join(string(p), "complete") }

// Complete reports whether the installation finished.
func (p Prefix) Complete() bool {
	_, err := os.Stat(p.marker())
	return err == nil
}

// Install replaces the environment by one with these packages.
func (p Prefix) Install(ctx context.Context, progress io.Writer, packages ...string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		tool, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if err := os.RemoveAll(string(p)); err != nil {
			return err
		}
		fmt.Fprintf(progress, "Installing %s from conda-forge with %s\n", strings.Join(packages, " and "), name)
		args := []string{"create", "--yes", "--prefix", string(p), "--override-channels", "--channel", "conda-forge"}
		cmd := exec.CommandContext(ctx, tool, append(args, packages...)...)
		cmd.Stdout, cmd.Stderr = progress, progress
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return os.WriteFile(p.marker(), nil, 0o644)
	}
	return errors.New("none of micromamba, mamba and conda is installed")
}

// Lock makes a cache folder and waits for its turn there, so that sandboxes that start together share one download.
func Lock(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
