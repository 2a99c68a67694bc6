// Package kubedc describes the objects that Kube-DC, Cluster API, Kamaji and
// Sveltos keep in the management cluster, and parses them into plain values.
// It does no I/O: package management reads the objects.
package kubedc

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/servicehub/servicehub/internal/program/observed"
)

// Resource is a resource of the management cluster whose objects parse into a T.
type Resource[T any] struct {
	schema.GroupResource
	// Versions are those that Parse understands, the preferred one first.
	Versions []string
	// Labels are required. An object without them counts as absent.
	Labels labels.Set
	Parse  func(*unstructured.Unstructured) T
}

// Seen is the result of looking for a T. Value is set only when it is Present.
type Seen[T any] struct {
	Value    T
	Presence observed.Presence
}

func stringAt(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}
