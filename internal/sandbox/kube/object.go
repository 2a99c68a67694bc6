// Package kube holds the Kubernetes client helpers of the sandbox and the tests.
package kube

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Fields is a JSON object.
type Fields = map[string]any

// Kind names a kind whose resource is its regular plural.
type Kind schema.GroupVersionKind

// Resource returns the kind's resource.
func (k Kind) Resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind(k))
	return plural
}

// New returns an object with top-level fields such as spec. The namespace is
// empty for a cluster-scoped kind.
func (k Kind) New(namespace, name string, fields Fields) *Object {
	object := &Object{Object: fields}
	object.SetGroupVersionKind(schema.GroupVersionKind(k))
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Core names a kind of the core group.
func Core(kind string) Kind { return Kind{Version: "v1", Kind: kind} }

// ControlledBy makes owner the controller of object, and returns object.
func ControlledBy(owner, object *Object) *Object {
	object.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	return object
}

// String returns a string field, or "" if there is none.
func String(object *Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

// Bool returns a Boolean field, or false if there is none.
func Bool(object *Object, path ...string) bool {
	value, _, _ := unstructured.NestedBool(object.Object, path...)
	return value
}

// Condition returns the condition of a type, or nil if there is none.
func Condition(object *Object, conditionType string) Fields {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, entry := range conditions {
		if condition, ok := entry.(Fields); ok && condition["type"] == conditionType {
			return condition
		}
	}
	return nil
}

// Decode parses a stream of YAML documents.
func Decode(manifest []byte) ([]*Object, error) {
	var objects []*Object
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest))
	for {
		var object *Object
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// Load decodes the files that match each pattern, in the order of their names.
// A pattern must match something.
func Load(files fs.FS, patterns ...string) ([]*Object, error) {
	var objects []*Object
	for _, pattern := range patterns {
		names, err := fs.Glob(files, pattern)
		if err != nil {
			return nil, err
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("no file matches %s", pattern)
		}
		for _, name := range names {
			data, err := fs.ReadFile(files, name)
			if err != nil {
				return nil, err
			}
			decoded, err := Decode(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			objects = append(objects, decoded...)
		}
	}
	return objects, nil
}
