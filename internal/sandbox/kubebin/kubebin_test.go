package kubebin

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// mockSource has an empty cache, no conda tool, and a release site whose
// programs hold their own name and release.
func mockSource(t *testing.T, corrupt bool) (Source, *httptest.Server) {
	t.Setenv("KUBEBUILDER_ASSETS", "")
	t.Setenv("PATH", t.TempDir())
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		program, isChecksum := strings.CutSuffix(r.URL.Path, ".sha256")
		content := path.Base(program) + " " + strings.Split(program, "/")[1]
		switch {
		case r.URL.Path == "/stable-1.34.txt":
			fmt.Fprintln(w, "v1.34.9")
		case !strings.HasPrefix(r.URL.Path, "/v1.34."):
			http.NotFound(w, r)
		case isChecksum:
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(content)))
		case corrupt:
			fmt.Fprint(w, "something else")
		default:
			fmt.Fprint(w, content)
		}
	}))
	t.Cleanup(site.Close)
	return Source{CacheDir: t.TempDir(), ReleaseURL: site.URL}, site
}

func expectPrograms(t *testing.T, source Source, want ...string) {
	t.Helper()
	programs, err := source.Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, file := range []string{programs.APIServer, programs.ControllerManager, programs.Kubectl} {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, strings.TrimSpace(string(content)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("programs (-want +got):\n%s", diff)
	}
}

func writeProgram(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestReleaseIsDownloadedOnce(t *testing.T) {
	source, site := mockSource(t, false)
	want := []string{"kube-apiserver v1.34.9", "kube-controller-manager v1.34.9", "kubectl v1.34.9"}
	expectPrograms(t, source, want...)
	site.Close()
	expectPrograms(t, source, want...)
}

func TestOnlyWhatTheAssetsLackIsFetched(t *testing.T) {
	source, _ := mockSource(t, false)
	source.Version = "1.34.2"
	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	writeProgram(t, assets, "kube-apiserver", "own server")
	writeProgram(t, assets, "kubectl", "own client")
	expectPrograms(t, source, "own server", "kube-controller-manager v1.34.2", "own client")
}

func TestCondaComesBeforeTheRelease(t *testing.T) {
	source, _ := mockSource(t, false)
	writeProgram(t, os.Getenv("PATH"), "mamba", `#!/bin/sh
PATH=/bin:/usr/bin
mkdir -p "$4/bin" && cd "$4/bin" || exit 1
for name in kube-apiserver kube-controller-manager kubectl; do echo "$7 $8" >$name; done
chmod +x *
`)
	const want = "conda-forge kubernetes-server=1.34"
	expectPrograms(t, source, want, want, want)
}

func TestFailedCondaFallsBackToTheRelease(t *testing.T) {
	source, _ := mockSource(t, false)
	writeProgram(t, os.Getenv("PATH"), "conda", "#!/bin/sh\nexit 1\n")
	expectPrograms(t, source, "kube-apiserver v1.34.9", "kube-controller-manager v1.34.9", "kubectl v1.34.9")
}

func TestFailedFetchNamesTheCauseAndKeepsNothing(t *testing.T) {
	for version, want := range map[string]string{"1.34": "checksum", "1.99": "404", "../1": "not a Kubernetes version"} {
		source, _ := mockSource(t, true)
		source.Version = version
		if _, err := source.Fetch(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("version %s: got %v, want an error with %q", version, err, want)
		}
		if kept, _ := filepath.Glob(filepath.Join(source.CacheDir, "*", "*")); len(kept) > 0 {
			t.Errorf("version %s: the cache holds %v", version, kept)
		}
	}
}
