// Package kubebin finds or fetches the Kubernetes programs that the sandbox runs.
package kubebin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/servicehub/servicehub/internal/sandbox/conda"
)

// DefaultVersion is the Kubernetes release that the sandbox is tested with.
const DefaultVersion = "1.34"

var versionPattern = regexp.MustCompile(`^1\.\d+(\.\d+)?$`)

// Programs holds absolute paths.
type Programs struct{ APIServer, ControllerManager, Kubectl string }

// Source says where programs come from. The zero value suits a user's machine.
type Source struct {
	// Version is a minor release such as 1.34, or a patch release.
	Version string
	// CacheDir defaults to a folder in the user's cache.
	CacheDir string
	// ReleaseURL defaults to the Kubernetes project's download site.
	ReleaseURL string
	// Progress receives messages about downloads.
	Progress io.Writer
}

// Fetch takes each program from KUBEBUILDER_ASSETS, else from the cache, which
// it fills from conda-forge or, failing that, from the official release.
func (s Source) Fetch(ctx context.Context) (Programs, error) {
	s.Version = cmp.Or(s.Version, DefaultVersion)
	if !versionPattern.MatchString(s.Version) {
		return Programs{}, fmt.Errorf("%q is not a Kubernetes version such as %s", s.Version, DefaultVersion)
	}
	if s.Progress == nil {
		s.Progress = io.Discard
	}
	var programs Programs
	missing := wanted{
		"kube-apiserver":          &programs.APIServer,
		"kube-controller-manager": &programs.ControllerManager,
		"kubectl":                 &programs.Kubectl,
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && missing.takeFrom(assets) {
		return programs, nil
	}
	if err := s.fromCache(ctx, missing); err != nil {
		return Programs{}, fmt.Errorf("get Kubernetes %s (or set KUBEBUILDER_ASSETS to a folder with its programs): %w", s.Version, err)
	}
	return programs, nil
}

// wanted maps the programs not yet found to where their paths belong.
type wanted map[string]*string

// takeFrom reports whether nothing is missing after a look in dir.
func (w wanted) takeFrom(dir string) bool {
	for name, path := range w {
		file, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if _, err := exec.LookPath(file); err == nil {
			*path = file
			delete(w, name)
		}
	}
	return len(w) == 0
}

func (s Source) fromCache(ctx context.Context, missing wanted) error {
	if s.CacheDir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		s.CacheDir = filepath.Join(cache, "servicehub")
	}
	dir := filepath.Join(s.CacheDir, fmt.Sprintf("kubernetes-%s-%s-%s", s.Version, runtime.GOOS, runtime.GOARCH))
	lock, err := conda.Lock(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	prefix := conda.Prefix(filepath.Join(dir, "conda"))
	if missing.takeFrom(dir) || prefix.Complete() && missing.takeFrom(prefix.Bin()) {
		return nil
	}
	condaErr := prefix.Install(ctx, s.Progress, "kubernetes-server="+s.Version, "kubernetes-client="+s.Version)
	if condaErr == nil && missing.takeFrom(prefix.Bin()) {
		return nil
	}
	if err := s.download(ctx, dir, missing); err != nil {
		return errors.Join(condaErr, err)
	}
	if !missing.takeFrom(dir) {
		return fmt.Errorf("the programs in %s cannot be run", dir)
	}
	return nil
}
