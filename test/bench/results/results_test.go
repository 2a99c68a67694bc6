package results

import (
	"maps"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestMergeKeepsOtherKeysAndSurvivesABadValue(t *testing.T) {
	path := filepath.Join(t.TempDir(), DefaultPath)
	for _, values := range []map[string]float64{{"a": 1, "b": 2}, {"b": 3, "c": 0}} {
		if err := Merge(path, values); err != nil {
			t.Fatal(err)
		}
	}
	if err := Merge(path, map[string]float64{"a": math.NaN()}); err == nil {
		t.Error("NaN was accepted")
	}
	got, err := Read(path)
	if want := (map[string]float64{"a": 1, "b": 3, "c": 0}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestMergeRefusesAFileItCannotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Merge(path, map[string]float64{"a": 1}); err == nil {
		t.Error("a damaged file was overwritten")
	}
}
