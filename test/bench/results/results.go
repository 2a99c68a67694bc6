// Package results keeps the figures of all benchmarks in one JSON file.
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// DefaultPath is the file's place, relative to the repository's root.
const DefaultPath = ".bench/results.json"

// Read returns the figures in the file at path. A missing file holds none.
func Read(path string) (map[string]float64, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var values map[string]float64
	if err := json.Unmarshal(data, &values); err != nil {
		return nil, fmt.Errorf("%s is not a JSON object of numbers: %w", path, err)
	}
	return values, nil
}

// Merge sets the given keys in the file at path and keeps its other keys.
// On an error the file is left as it was.
func Merge(path string, values map[string]float64) error {
	stored, err := Read(path)
	if err != nil {
		return err
	}
	merged := map[string]float64{}
	maps.Copy(merged, stored)
	maps.Copy(merged, values)
	data, err := json.MarshalIndent(merged, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding the results: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	next := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(next, append(data, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(next, path)
}
