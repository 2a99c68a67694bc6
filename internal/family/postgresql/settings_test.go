package postgresql

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/servicehub/servicehub/artifacts"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// offeredSettings returns, for each setting of the shipped class, whether it is marked as one that restarts.
func offeredSettings(t *testing.T) map[string]bool {
	type schema struct {
		Properties map[string]*schema `json:"properties"`
		Restarts   bool               `json:"x-restarts"`
	}
	var class v1alpha1.ManagedServiceClass
	var root schema
	manifest, err := fs.ReadFile(artifacts.Manifests, "catalog/class.yaml")
	check(t, errors.Join(err, yaml.Unmarshal(manifest, &class)))
	check(t, json.Unmarshal(class.Spec.ParameterSchema.Raw, &root))
	offered := map[string]bool{}
	for name, setting := range root.Properties["postgresql"].Properties["parameters"].Properties {
		offered[name] = setting.Restarts
	}
	return offered
}

// checkPair checks settings for two instances of that memory.
func checkPair(t *testing.T, memory string, values map[string]string) error {
	text, err := json.Marshal(values)
	check(t, err)
	parsed, err := parameters.Parse(&runtime.RawExtension{Raw: []byte(`{"postgresql": {"parameters": ` + string(text) + `}}`)})
	check(t, err)
	return checkSettings(parsed, v1alpha1.EffectiveConfiguration{EngineVersion: "17", Size: v1alpha1.ServiceSize{Instances: 2, Memory: resource.MustParse(memory)}})
}

func TestEveryOfferedSettingHasAType(t *testing.T) {
	if offered, typed := slices.Sorted(maps.Keys(offeredSettings(t))), slices.Sorted(maps.Keys(settings)); !slices.Equal(offered, typed) {
		t.Errorf("the class offers %v, and the table has %v", offered, typed)
	}
}

func TestARefusalNamesTheSettingAndTheRightForm(t *testing.T) {
	for setting, want := range map[string]string{
		"effective_cache_size=256M":        "case-sensitive units B, kB, MB, GB, TB",
		"work_mem=8mb":                     "a whole number from 64kB to",
		"work_mem=1GB":                     "at most the instances' memory of 512Mi",
		"timezone=Asia/Beijing":            "Asia/Shanghai",
		"huge_pages=on":                    "off or try",
		"max_wal_senders=0":                "at least 3 for 2 instances",
		"statement_timeout=30":             "0 or at least 100ms",
		"max_connections=3":                "at least 10",
		"max_connections=20000":            "of shared memory",
		"max_locks_per_transaction=100000": "of shared memory",
		"shared_buffers=1GB":               "three quarters of the instances' memory of 512Mi",
		"shared_buffers=131072":            "three quarters of the instances' memory of 512Mi",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if err := checkPair(t, "512Mi", map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), name+" is") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
	check(t, checkPair(t, "512Mi", map[string]string{"shared_buffers": "16384", "work_mem": "8192", "max_connections": "200", "timezone": "utc"}))
}
