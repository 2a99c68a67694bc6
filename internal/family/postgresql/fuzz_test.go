package postgresql

import (
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/program/printable"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// FuzzSettings sets one setting in a document of parameters.
func FuzzSettings(f *testing.F) {
	names := slices.Sorted(maps.Keys(settings))
	for i := range names {
		f.Add([]byte(`{"backup":{"retentionDays":7},"postgresql":{"parameters":{"max_connections":200}}}`), uint8(i), []string{"64MB", " 0x1f.8 kB", "1.5e2min", "on", "Europe/Rome"}[i%5])
	}
	config := v1alpha1.EffectiveConfiguration{EngineVersion: "17", Size: v1alpha1.ServiceSize{Instances: 2, Memory: resource.MustParse("2Gi")}}
	f.Fuzz(func(t *testing.T, document []byte, choice uint8, value string) {
		base, err := parameters.Parse(&runtime.RawExtension{Raw: document})
		if err != nil {
			return
		}
		name := names[int(choice)%len(names)]
		all, err := parameters.Parse(base.With(map[string]string{settingsPath + "." + name: value}))
		if err != nil {
			t.Fatalf("the edited parameters do not parse: %v", err)
		}
		if err := checkSettings(all, config); err != nil {
			if err.Error() != printable.String(err.Error()) {
				t.Errorf("the refusal %q is not printable", err)
			}
			return
		}
		asked := all.Scalars(settingsPath)
		// A value is written into postgresql.conf, where each line is a setting.
		if asked[name] != printable.String(asked[name]) {
			t.Errorf("%s = %q was accepted", name, value)
		}
		if given := forOperator(maps.Clone(asked)); numberOf(given, "shared_buffers") != numberOf(asked, "shared_buffers") {
			t.Errorf("shared_buffers = %q reaches the operator as %q", asked["shared_buffers"], given["shared_buffers"])
		}
	})
}
