package admission

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// protectOperation lets only operators delete an unfinished operation.
func (p *Plugin) protectOperation(ctx context.Context, w write) error {
	const cancel = v1alpha1.AnnotationCancel
	operation, old := versions[*v1alpha1.ServiceOperation](w)
	if old == nil {
		old = &v1alpha1.ServiceOperation{}
	}
	switch {
	case !w.isTo("serviceoperations") || w.byHub:
	case w.is(admission.Delete):
		if !w.byOperator && !old.Status.Phase.Final() {
			return fmt.Errorf("only a finished operation can be deleted; wait for it, or annotate it with %s=true before it is accepted", cancel)
		}
	case operation == nil:
	case operation.Annotations[cancel] == "true" && old.Annotations[cancel] != "true" && old.Status.AcceptedAt != nil:
		warning.AddWarning(ctx, "", "the operation has been accepted, so it can no longer be cancelled")
	}
	return nil
}

// reserveRestore keeps a Project from pointing a new service at an archive of its choice.
func (p *Plugin) reserveRestore(_ context.Context, w write) error {
	service, _ := versions[*v1alpha1.ManagedService](w)
	if service != nil && w.is(admission.Create) && service.Spec.RestoreFrom != nil && !w.byHub {
		return errors.New("only the hub sets spec.restoreFrom; to get the data, create a ServiceOperation of type RestoreToNew, or remove the field to get an empty service")
	}
	return nil
}

// protectScratch keeps a scratch service from becoming one that stays, and takes no plan slot.
func (p *Plugin) protectScratch(_ context.Context, w write) error {
	const confirm = v1alpha1.AnnotationConfirmDelete
	service, old := versions[*v1alpha1.ManagedService](w)
	if service == nil || old == nil || !old.Spec.Scratch() || w.byHub || w.byOperator {
		return nil
	}
	if !equality.Semantic.DeepEqual(service.Spec, old.Spec) || service.Annotations[confirm] != old.Annotations[confirm] {
		return errors.New("this is the scratch service of a VerifyBackup, and goes with it; to keep a copy of the data, use RestoreToNew")
	}
	return nil
}
