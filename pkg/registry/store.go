package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// addKind serves a kind and its status from the generic store, and returns that store.
func addKind[T object, Spec, Status any](b *builder, k kind[T, Spec, Status]) *genericregistry.Store {
	main := strategy[T, Spec, Status]{ObjectTyper: b.scheme, NameGenerator: names.SimpleNameGenerator, kind: k}
	store := &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return newObject[T]() },
		NewListFunc:               b.emptyList(newObject[T]()).DeepCopyObject,
		DefaultQualifiedResource:  v1alpha1.Resource(k.resource),
		SingularQualifiedResource: v1alpha1.Resource(strings.ToLower(kindOf(newObject[T]()))),
		PredicateFunc:             k.predicate,
		BeginCreate:               main.beginCreate,
		CreateStrategy:            main,
		UpdateStrategy:            main,
		DeleteStrategy:            main,
		ResetFieldsStrategy:       main,
		TableConvertor:            table[T](k.columns),
	}
	if err := store.CompleteWithOptions(k.storeOptions(b.options)); err != nil {
		b.errs = append(b.errs, fmt.Errorf("storage for %s: %w", k.resource, err))
	}

	status := *store
	status.UpdateStrategy = statusStrategy[T, Spec, Status]{main}
	status.ResetFieldsStrategy = statusStrategy[T, Spec, Status]{main}

	served := &kindREST{Store: store, shortNames: k.shortNames, categories: categories(k.namespaced && !k.inHubNamespace)}
	b.resources[k.resource] = served
	if k.irreplaceable {
		b.resources[k.resource] = irreplaceableREST{served}
	}
	b.resources[k.resource+"/status"] = &statusREST{store: &status}
	b.allowFieldSelectors(newObject[T](), slices.Collect(maps.Keys(k.fields)))
	return store
}

func (k kind[T, Spec, Status]) storeOptions(getter generic.RESTOptionsGetter) *generic.StoreOptions {
	options := &generic.StoreOptions{RESTOptions: getter, AttrFunc: k.attributes}
	if valueOf := k.fields[k.indexed]; valueOf != nil {
		options.TriggerFunc = storage.IndexerFuncs{k.indexed: func(obj runtime.Object) string { return valueOf(as[T](obj)) }}
		options.Indexers = &cache.Indexers{storage.FieldIndex(k.indexed): func(obj any) ([]string, error) {
			typed, ok := obj.(T)
			if !ok {
				return nil, fmt.Errorf("cannot index %T as %s", obj, k.resource)
			}
			return []string{valueOf(typed)}, nil
		}}
	}
	return options
}

func (k kind[T, Spec, Status]) attributes(stored runtime.Object) (labels.Set, fields.Set, error) {
	obj := as[T](stored)
	set := make(fields.Set, len(k.fields)+2)
	set[nameField], set[namespaceField] = obj.GetName(), obj.GetNamespace()
	for name, valueOf := range k.fields {
		set[name] = valueOf(obj)
	}
	if isPlaceholder(obj) {
		set[unreadableField] = "true"
	}
	return obj.GetLabels(), set, nil
}

func (k kind[T, Spec, Status]) predicate(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
	predicate := storage.SelectionPredicate{Label: label, Field: field, GetAttrs: k.attributes}
	if k.indexed != "" {
		predicate.IndexFields = []string{k.indexed}
	}
	return predicate
}

type kindREST struct {
	*genericregistry.Store
	shortNames []string
	categories []string
}

var (
	_ rest.ShortNamesProvider = &kindREST{}
	_ rest.CategoriesProvider = &kindREST{}
)

func (r *kindREST) ShortNames() []string { return r.shortNames }
func (r *kindREST) Categories() []string { return r.categories }

// Create answers 400 for an object with a resource version, where the library answers 500.
func (r *kindREST) Create(ctx context.Context, obj runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	created, err := r.Store.Create(ctx, obj, validate, options)
	if errors.Is(err, storage.ErrResourceVersionSetOnCreate) {
		return nil, apierrors.NewBadRequest("metadata.resourceVersion must be left out of an object that is to be created")
	}
	return created, err
}

func (r *kindREST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, onCreate rest.ValidateObjectFunc,
	onUpdate rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	return r.Store.Update(ctx, name, badRequestOnError{info}, onCreate, onUpdate, mayCreate, options)
}

// badRequestOnError answers 400 for an update that cannot be applied. The library answers 500 for
// a server-side apply with an unknown field or a repeated key, and for a malformed resource version.
type badRequestOnError struct {
	rest.UpdatedObjectInfo
}

func (p badRequestOnError) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	obj, err := p.UpdatedObjectInfo.UpdatedObject(ctx, old)
	var status apierrors.APIStatus
	if err != nil && ctx.Err() == nil && !errors.As(err, &status) {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if err == nil {
		if _, err := (storage.APIObjectVersioner{}).ObjectResourceVersion(obj); err != nil {
			return nil, apierrors.NewBadRequest("metadata.resourceVersion is not one that the server has given: " + err.Error())
		}
	}
	return obj, err
}

// statusREST offers get, update and patch only.
type statusREST struct {
	store *genericregistry.Store
}

var (
	_ rest.Patcher             = &statusREST{}
	_ rest.TableConvertor      = &statusREST{}
	_ rest.ResetFieldsStrategy = &statusREST{}
)

func (r *statusREST) New() runtime.Object { return r.store.New() }

// Destroy has nothing to do: the storage belongs to the main resource.
func (*statusREST) Destroy() {}

func (r *statusREST) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return r.store.Get(ctx, name, options)
}

// Update never creates, not even for server-side apply. The controllers name no field manager, and their writes leave managedFields as they are.
func (r *statusREST) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, onCreate rest.ValidateObjectFunc,
	onUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	if options.FieldManager == "" {
		info = untracked{info}
	}
	return r.store.Update(ctx, name, badRequestOnError{info}, onCreate, onUpdate, false, options)
}

// untracked hides managedFields from the library, which then does not work out who owns each changed field.
// That takes longer than the rest of an update.
type untracked struct {
	rest.UpdatedObjectInfo
}

func (u untracked) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	stored := as[object](old)
	entries := stored.GetManagedFields()
	stored.SetManagedFields(nil)
	defer stored.SetManagedFields(entries)
	obj, err := u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	if err == nil {
		as[object](obj).SetManagedFields(entries)
	}
	return obj, err
}

func (r *statusREST) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return r.store.GetResetFields()
}

func (r *statusREST) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	return r.store.ConvertToTable(ctx, obj, options)
}
