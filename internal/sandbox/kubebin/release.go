package kubebin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const officialReleases = "https://dl.k8s.io/release"

func (s Source) download(ctx context.Context, dir string, missing wanted) error {
	base := cmp.Or(s.ReleaseURL, officialReleases)
	release := "v" + s.Version
	if strings.Count(s.Version, ".") == 1 {
		var err error
		if release, err = firstWord(ctx, base+"/stable-"+s.Version+".txt"); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		url := strings.Join([]string{base, release, "bin", runtime.GOOS, runtime.GOARCH, name}, "/")
		fmt.Fprintf(s.Progress, "Downloading %s %s ", name, release)
		err := downloadVerified(ctx, url, filepath.Join(dir, name), s.Progress)
		fmt.Fprintln(s.Progress)
		if err != nil {
			return err
		}
	}
	return nil
}

// downloadVerified creates path only if the download has the published checksum.
func downloadVerified(ctx context.Context, url, path string, progress io.Writer) error {
	want, err := firstWord(ctx, url+".sha256")
	if err != nil {
		return err
	}
	body, err := get(ctx, url)
	if err != nil {
		return err
	}
	defer body.Close()
	partial, err := os.Create(path + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())

	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(partial, hash, &dots{out: progress}), body)
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has checksum %s, but %q is published", url, got, want)
	}
	return os.Rename(partial.Name(), path)
}

func firstWord(ctx context.Context, url string) (string, error) {
	body, err := get(ctx, url)
	if err != nil {
		return "", err
	}
	defer body.Close()
	var word string
	if _, err := fmt.Fscan(io.LimitReader(body, 256), &word); err != nil {
		return "", fmt.Errorf("read %s: %w", url, err)
	}
	return word, nil
}

func get(ctx context.Context, url string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return response.Body, nil
}

// dots prints a dot for every few megabytes written to it.
type dots struct {
	out     io.Writer
	pending int
}

func (d *dots) Write(data []byte) (int, error) {
	const step = 4 << 20
	for d.pending += len(data); d.pending >= step; d.pending -= step {
		fmt.Fprint(d.out, ".")
	}
	return len(data), nil
}
