package jobs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// List joins names for a sentence.
func List(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ", ")
}

// SizeText is a size for people.
func SizeText(size v1alpha1.ServiceSize) string {
	return fmt.Sprintf("%d x (%s cpu, %s, %s disk)", size.Instances, &size.CPU, &size.Memory, &size.Storage)
}

// Union returns the distinct items, sorted.
func Union(sets ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(sets...))))
}

func without(set, others []string) []string {
	return slices.DeleteFunc(slices.Clone(set), func(item string) bool { return slices.Contains(others, item) })
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
