package registry

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
)

// newParameters returns what to store for the parameters of a new service.
func newParameters(requested *runtime.RawExtension) *runtime.RawExtension {
	if tree := jsonTree(requested); dropNulls(tree) {
		return &runtime.RawExtension{Raw: canonicalJSON(tree)}
	}
	return requested
}

// editedParameters returns what to store for the parameters of an update.
func editedParameters(requested, stored *runtime.RawExtension) *runtime.RawExtension {
	if reflect.DeepEqual(requested, stored) {
		return stored
	}
	requested = newParameters(requested)
	if onlyAddsEmptyObjects(jsonTree(requested), jsonTree(stored)) {
		return stored
	}
	return requested
}

// dropNulls gives null the meaning that it has in every other field: not set. A server-side
// apply leaves a null behind when it removes an object's last key, and the class would refuse that.
func dropNulls(tree any) (dropped bool) {
	object, _ := tree.(map[string]any)
	for key, member := range object {
		if member == nil {
			delete(object, key)
		}
		dropped = dropNulls(member) || member == nil || dropped
	}
	return dropped
}

// onlyAddsEmptyObjects compares parameters. Removing an empty object counts as an edit, because the class may have refused its key.
func onlyAddsEmptyObjects(value, stored any) bool {
	object, isObject := value.(map[string]any)
	storedObject, wasObject := stored.(map[string]any)
	if !isObject || !wasObject {
		return reflect.DeepEqual(value, stored)
	}
	for key := range storedObject {
		if _, kept := object[key]; !kept {
			return false
		}
	}
	for key, member := range object {
		storedMember, known := storedObject[key]
		if !known {
			storedMember = map[string]any{}
		}
		if !onlyAddsEmptyObjects(member, storedMember) {
			return false
		}
	}
	return true
}
