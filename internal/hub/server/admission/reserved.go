package admission

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// reservedAnnotation is one that a Project's members can neither set, change nor remove.
type reservedAnnotation struct {
	resource, key string
	// hubOnly keeps operators from it too.
	hubOnly bool
}

var reservedAnnotations = []reservedAnnotation{
	{resource: "managedservices", key: v1alpha1.AnnotationAdoptCatalog},
	{resource: "managedservices", key: v1alpha1.AnnotationAdoptWindow},
	{resource: "managedservices", key: v1alpha1.AnnotationRollout},
	{resource: "serviceoperations", key: v1alpha1.AnnotationApproved},
	{resource: "serviceoperations", key: v1alpha1.AnnotationEditGeneration, hubOnly: true},
}

// byHandManagers are the field managers of the commands with which a person changes one thing.
var byHandManagers = []string{"kubectl-annotate", "kubectl-edit", "kubectl-patch"}

// Admit puts the reserved parts of a Project's object back as they are stored. A manifest lacks them, or has those
// of the object that it was exported from, and a refusal would stop the sync of every manifest beside it.
// A change by hand is left for Validate to refuse, so that the command does not seem to have worked.
func (p *Plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w := p.newWrite(a)
	obj, old := versions[metav1.Object](w)
	if obj == nil || w.byHub || w.isStatus() || !w.isTo(projectResources...) {
		return nil
	}
	if options, ok := w.GetOperationOptions().(*metav1.UpdateOptions); ok && slices.Contains(byHandManagers, options.FieldManager) {
		return nil
	}
	if old == nil {
		old = &metav1.ObjectMeta{}
	}
	for _, reserved := range w.forbiddenAnnotations() {
		if _, stated := obj.GetAnnotations()[reserved.key]; stated {
			warning.AddWarning(ctx, "", fmt.Sprintf("ignored: %v", p.refuseAnnotation(reserved)))
		}
		keepAnnotation(obj, old, reserved.key)
	}
	if !w.byOperator || !mayRemoveFinalizers(ctx, w) {
		keepHubFinalizers(ctx, obj, old)
	}
	keepRestoreSource(ctx, w)
	return nil
}

// protectAnnotations also holds against the management cluster's mutating webhooks, which run after Admit.
func (p *Plugin) protectAnnotations(_ context.Context, w write) error {
	if forbidden := w.forbiddenAnnotations(); len(forbidden) > 0 {
		return p.refuseAnnotation(forbidden[0])
	}
	return nil
}

// forbiddenAnnotations returns the reserved annotations that the write changes without the right to.
func (w write) forbiddenAnnotations() []reservedAnnotation {
	obj, old := versions[metav1.Object](w)
	if obj == nil || w.byHub {
		return nil
	}
	if old == nil {
		old = &metav1.ObjectMeta{}
	}
	return slices.DeleteFunc(slices.Clone(reservedAnnotations), func(reserved reservedAnnotation) bool {
		value, has := obj.GetAnnotations()[reserved.key]
		oldValue, had := old.GetAnnotations()[reserved.key]
		return !w.isTo(reserved.resource) || (w.byOperator && !reserved.hubOnly) || (has == had && value == oldValue)
	})
}

func (p *Plugin) refuseAnnotation(reserved reservedAnnotation) error {
	if reserved.hubOnly {
		return fmt.Errorf("only the hub may change the annotation %s", reserved.key)
	}
	return p.operatorsOnly("change the annotation " + reserved.key)
}

func keepAnnotation(obj, old metav1.Object, key string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	delete(annotations, key)
	if value, stored := old.GetAnnotations()[key]; stored {
		annotations[key] = value
	}
	obj.SetAnnotations(annotations)
}

// mayRemoveFinalizers tells an operator who means to change the hub's finalizers from one who creates or replaces an object.
func mayRemoveFinalizers(ctx context.Context, w write) bool {
	_, old := versions[metav1.Object](w)
	info, ok := apirequest.RequestInfoFrom(ctx)
	return old != nil && (old.GetDeletionTimestamp() != nil || (ok && info.Verb == "patch"))
}

// keepHubFinalizers keeps the stored order, so that a write which only lacks them changes nothing.
func keepHubFinalizers(ctx context.Context, obj, old metav1.Object) {
	stored := hubFinalizers(old)
	if slices.Equal(hubFinalizers(obj), stored) {
		return
	}
	if old.GetDeletionTimestamp() != nil {
		warning.AddWarning(ctx, "", fmt.Sprintf("metadata.finalizers keeps %v until the hub has finished the deletion; the status says what it waits for", stored))
	}
	others := slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), isHubFinalizer)
	kept := slices.DeleteFunc(slices.Clone(old.GetFinalizers()), func(name string) bool { return !isHubFinalizer(name) && !slices.Contains(others, name) })
	added := slices.DeleteFunc(others, func(name string) bool { return slices.Contains(kept, name) })
	obj.SetFinalizers(append(kept, added...))
}

// keepRestoreSource lets a manifest leave out spec.restoreFrom. It ignores one that is stated only in an adoption, where the
// data exists already. Dropping any other would turn the export of a restored service into an empty database that is Ready.
func keepRestoreSource(ctx context.Context, w write) {
	service, old := versions[*v1alpha1.ManagedService](w)
	if service == nil {
		return
	}
	var stored *v1alpha1.RestoreSource
	if old != nil {
		stored = old.Spec.RestoreFrom.DeepCopy()
	}
	switch {
	case service.Spec.RestoreFrom == nil:
		service.Spec.RestoreFrom = stored
	case stored == nil && metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdopt):
		warning.AddWarning(ctx, "", "ignored: spec.restoreFrom; an adoption takes the instance with the data that it has, and restores nothing")
		service.Spec.RestoreFrom = nil
	}
}
