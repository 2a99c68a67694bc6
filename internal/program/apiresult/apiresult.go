// Package apiresult holds what controllers do around a call to an API server.
package apiresult

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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

// Update writes an edited copy of a record, unless the edit changes nothing, and then keeps the server's answer.
func Update[T interface{ DeepCopy() T }](
	ctx context.Context, record *T, write func(context.Context, T, metav1.UpdateOptions) (T, error), edit func(T),
) error {
	next := (*record).DeepCopy()
	if edit(next); equality.Semantic.DeepEqual(next, *record) {
		return nil
	}
	stored, err := write(ctx, next, metav1.UpdateOptions{})
	if err == nil {
		*record = stored
	}
	return err
}

// Found turns NotFound into nil.
func Found[T any](obj *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}
