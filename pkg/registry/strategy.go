package registry

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/apiserver/pkg/util/dryrun"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// strategy writes an object's metadata and spec, and never its status.
type strategy[T object, Spec, Status any] struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind kind[T, Spec, Status]
}

var _ rest.CreateUpdateResetFieldsStrategy = strategy[*v1alpha1.ManagedService, struct{}, struct{}]{}

func (s strategy[T, Spec, Status]) NamespaceScoped() bool                       { return s.kind.namespaced }
func (strategy[T, Spec, Status]) AllowCreateOnUpdate(context.Context) bool      { return false }
func (strategy[T, Spec, Status]) AllowUnconditionalUpdate(context.Context) bool { return false }
func (strategy[T, Spec, Status]) Canonicalize(runtime.Object)                   {}

func (strategy[T, Spec, Status]) WarningsOnCreate(context.Context, runtime.Object) []string {
	return nil
}

func (strategy[T, Spec, Status]) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

func (strategy[T, Spec, Status]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return resetFields("status")
}

// beginCreate sets the initial status. PrepareForCreate cannot, because it can neither fail nor detect a dry run.
func (s strategy[T, Spec, Status]) beginCreate(ctx context.Context, created runtime.Object, options *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
	obj := as[T](created)
	obj.SetGeneration(1)
	if _, status := s.kind.parts(obj); !s.kind.createsStatus {
		*status = *new(Status)
	}
	var err error
	if s.kind.initialize != nil && len(s.Validate(ctx, obj)) == 0 {
		err = s.kind.initialize(ctx, obj, dryrun.IsDryRun(options.DryRun))
	}
	return func(context.Context, bool) {}, err
}

func (s strategy[T, Spec, Status]) PrepareForCreate(_ context.Context, created runtime.Object) {
	obj := as[T](created)
	s.deriveLabels(obj)
	// managedFields would double the object's size and the cost of each write. The library does not
	// track an object that has no entries, until the first apply gives every set field an owner.
	if s.kind.hubWritten && !slices.ContainsFunc(obj.GetManagedFields(), isApply) {
		obj.SetManagedFields(nil)
	}
}

func isApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply
}

func (s strategy[T, Spec, Status]) PrepareForUpdate(ctx context.Context, updated, stored runtime.Object) {
	obj, old := as[T](updated), as[T](stored)
	spec, status := s.kind.parts(obj)
	oldSpec, oldStatus := s.kind.parts(old)
	*status = *oldStatus
	// No manifest describes the hub's own records.
	if !s.kind.inHubNamespace {
		keepSpelling(spec, oldSpec)
	}
	if s.kind.prepareUpdate != nil {
		s.kind.prepareUpdate(ctx, obj, old)
	}
	s.deriveLabels(obj)
	if !equality.Semantic.DeepEqual(spec, oldSpec) {
		obj.SetGeneration(old.GetGeneration() + 1)
		return
	}
	keepLastApplied(obj, old)
	keepManagedFields(obj, old)
}

func (s strategy[T, Spec, Status]) Validate(_ context.Context, created runtime.Object) field.ErrorList {
	obj := as[T](created)
	if errs := s.kind.validate(obj); len(errs) > 0 {
		return errs
	}
	return apivalidation.ValidateObjectMetaAccessor(obj, s.kind.namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

func (s strategy[T, Spec, Status]) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	errs := s.Validate(ctx, obj)
	if s.kind.validateUpdate != nil {
		errs = append(errs, s.kind.validateUpdate(as[T](obj), as[T](old))...)
	}
	return errs
}

// deriveLabels leaves out a value that no label can hold, such as a very long name.
func (s strategy[T, Spec, Status]) deriveLabels(obj T) {
	if s.kind.labels == nil {
		return
	}
	labels := obj.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	for key, value := range s.kind.labels(obj) {
		delete(labels, key)
		if len(validation.IsValidLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	obj.SetLabels(labels)
}

// statusStrategy writes an object's status, and nothing else.
type statusStrategy[T object, Spec, Status any] struct {
	strategy[T, Spec, Status]
}

func (statusStrategy[T, Spec, Status]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return resetFields("metadata", "spec")
}

func (s statusStrategy[T, Spec, Status]) PrepareForUpdate(ctx context.Context, updated, stored runtime.Object) {
	obj, old := as[T](updated), as[T](stored)
	spec, _ := s.kind.parts(obj)
	oldSpec, _ := s.kind.parts(old)
	*spec = *oldSpec
	metav1.ResetObjectMetaForStatus(obj, old)
	if s.kind.prepareUpdate != nil {
		s.kind.prepareUpdate(ctx, obj, old)
	}
}

func resetFields(fields ...string) map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, name := range fields {
		set.Insert(fieldpath.MakePathOrDie(name))
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(v1alpha1.SchemeGroupVersion.String()): set}
}
