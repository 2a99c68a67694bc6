package registry

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

const (
	// placeholderUID marks what the store holds in place of an unreadable record. No client can choose a UID.
	placeholderUID types.UID = "unreadable"
	// unreadableField is "true" for a placeholder. No client can name it in a selector.
	unreadableField = "unreadable"
)

// Unreadable selects the records that do not decode. In a list of a store, each has only its namespace and name.
var Unreadable = fields.OneTermEqualSelector(unreadableField, "true")

func isPlaceholder(obj runtime.Object) bool {
	stored, ok := obj.(metav1.Object)
	return ok && stored.GetUID() == placeholderUID
}

// hiddenPlaceholders leaves unreadable records out of lists and watches. A request for
// one by name fails, so no caller mistakes an unreadable record for a missing one.
type hiddenPlaceholders struct {
	storage.Interface
}

func (s hiddenPlaceholders) Get(ctx context.Context, key string, options storage.GetOptions, into runtime.Object) error {
	if err := s.Interface.Get(ctx, key, options, into); err != nil {
		return err
	}
	return refusePlaceholder(into)
}

func (s hiddenPlaceholders) GuaranteedUpdate(ctx context.Context, key string, into runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object) error {
	return s.Interface.GuaranteedUpdate(ctx, key, into, ignoreNotFound, preconditions,
		func(stored runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			if err := refusePlaceholder(stored); err != nil {
				return nil, nil, err
			}
			return update(stored, response)
		}, cached)
}

// GetList filters the result itself, because the library omits remainingItemCount from a list with a selector.
func (s hiddenPlaceholders) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	if err := s.Interface.GetList(ctx, key, options, list); err != nil {
		return err
	}
	if _, wanted := options.Predicate.Field.RequiresExactMatch(unreadableField); wanted {
		return nil
	}
	items, err := meta.ExtractList(list)
	if err != nil || !slices.ContainsFunc(items, isPlaceholder) {
		return err
	}
	return meta.SetList(list, slices.DeleteFunc(items, isPlaceholder))
}

func (s hiddenPlaceholders) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	options.Predicate.Field = fields.AndSelectors(options.Predicate.Field, fields.OneTermNotEqualSelector(unreadableField, "true"))
	return s.Interface.Watch(ctx, key, options)
}

func refusePlaceholder(obj runtime.Object) error {
	if !isPlaceholder(obj) {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Reason: metav1.StatusReasonStoreReadError,
		Message: fmt.Sprintf("the stored %s %q is unreadable; an operator can remove it, as the runbook says under ServicehubRecordUnreadable",
			kindOf(obj), as[object](obj).GetName()),
	}}
}
