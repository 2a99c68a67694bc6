package artifacts

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/internal/program/version"
)

func read[T any](t *testing.T, path string) (document T) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(content, &document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func TestTheChartInstallsThisRelease(t *testing.T) {
	if chart := read[struct{ AppVersion string }](t, "chart/Chart.yaml"); chart.AppVersion != version.Version {
		t.Errorf("the chart's appVersion is %s, and the programs are %s", chart.AppVersion, version.Version)
	}
}

func TestTheChartRunsTheEtcdThatTheTestsRun(t *testing.T) {
	image := read[struct{ Etcd struct{ Image string } }](t, "chart/values.yaml").Etcd.Image
	module, err := os.ReadFile("../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	release := regexp.MustCompile(`go\.etcd\.io/etcd/server/v3 (\S+)`).FindSubmatch(module)
	if release == nil || filepath.Base(image) != "etcd:"+string(release[1]) {
		t.Errorf("the chart runs %s, and go.mod has %q", image, release)
	}
}

func TestTheComponentPublishesWhatTheSandboxDoes(t *testing.T) {
	for _, folder := range []string{"catalog", "clusterprofiles"} {
		want, err := filepath.Glob(filepath.Join(folder, "*.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, name := range read[struct{ Resources []string }](t, filepath.Join(folder, "Kustomization")).Resources {
			got = append(got, filepath.Join(folder, name))
		}
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s/Kustomization (-files +listed):\n%s", folder, diff)
		}
	}
}
