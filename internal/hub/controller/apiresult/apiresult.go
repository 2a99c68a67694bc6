// Package apiresult adapts what a typed Kubernetes client returns.
package apiresult

import apierrors "k8s.io/apimachinery/pkg/api/errors"

// Pointers converts the items of an uncached list to pointers, as the caches return them.
func Pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

// IgnoreNotFound is for a write that has nothing left to do once its object is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
