package kubebin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// condaPrefix is the folder of a conda environment.
type condaPrefix string

func (p condaPrefix) bin() string    { return filepath.Join(string(p), "bin") }
func (p condaPrefix) marker() string { return filepath.Join(string(p), "complete") }

// complete reports whether the installation finished.
func (p condaPrefix) complete() bool {
	_, err := os.Stat(p.marker())
	return err == nil
}

func (p condaPrefix) install(ctx context.Context, version string, progress io.Writer) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		tool, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if err := os.RemoveAll(string(p)); err != nil {
			return err
		}
		fmt.Fprintf(progress, "Installing Kubernetes %s from conda-forge with %s\n", version, name)
		cmd := exec.CommandContext(ctx, tool, "create", "--yes", "--prefix", string(p),
			"--override-channels", "--channel", "conda-forge", "kubernetes-server="+version, "kubernetes-client="+version)
		cmd.Stdout, cmd.Stderr = progress, progress
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return os.WriteFile(p.marker(), nil, 0o644)
	}
	return errors.New("none of micromamba, mamba and conda is installed")
}
