package admission

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// protectService refuses to delete a protected service, and says what deleting another will leave behind.
func (p *Plugin) protectService(ctx context.Context, w write) error {
	_, service := versions[*v1alpha1.ManagedService](w)
	if service == nil || !w.is(admission.Delete) || service.DeletionTimestamp != nil {
		return nil
	}
	if service.Spec.DeletionProtection {
		return errors.New("spec.deletionProtection is true; set it to false in an update of its own, then delete")
	}
	if text := deletionWarning(service); text != "" {
		warning.AddWarning(ctx, "", text)
	}
	if managed(service) && service.Spec.DeletionPolicy != v1alpha1.DeletionRetain && !service.Spec.Scratch() {
		warning.AddWarning(ctx, "", v1alpha1.ReasonArchiveExpires+": once the instance is destroyed and its last backup has passed its retainUntil, "+
			"its archive is removed from the bucket; restore or copy what you need before then")
	}
	return nil
}

// managed is false for a service that was never placed, or whose placement has ended.
func managed(s *v1alpha1.ManagedService) bool {
	reconciled := meta.FindStatusCondition(s.Status.Conditions, v1alpha1.ConditionReconciled)
	return s.Status.DataPlane != "" && (reconciled == nil || reconciled.Reason != v1alpha1.ReasonDataPlaneRetired)
}

func deletionWarning(s *v1alpha1.ManagedService) string {
	switch {
	case !managed(s) && s.Status.Phase != v1alpha1.ServiceRetained:
		return ""
	case s.Spec.DeletionPolicy == v1alpha1.DeletionRetain || !managed(s):
		return fmt.Sprintf("%s: the instance keeps running in namespace %s of cluster %s, and its name, plan slot and capacity stay held "+
			"until a service of this name adopts it or that namespace is deleted; see kubectl get dispositions -n %s",
			v1alpha1.ReasonRetained, s.Status.InstanceNamespace, s.Status.Cluster, s.Namespace)
	case s.Spec.DeletionPolicy == v1alpha1.DeletionDelete && s.Annotations[v1alpha1.AnnotationConfirmDelete] != s.Name:
		return fmt.Sprintf("%s: the deletion waits, and destroys nothing, until the service has the annotation %s=%s or its policy is Retain",
			v1alpha1.ReasonDeletionConfirmationNeeded, v1alpha1.AnnotationConfirmDelete, s.Name)
	default:
		return ""
	}
}

// reserveCatalogAdoption lets only operators move a service to another revision of the catalog.
func (p *Plugin) reserveCatalogAdoption(ctx context.Context, w write) error {
	const key = v1alpha1.AnnotationAdoptCatalog
	service, old := versions[*v1alpha1.ManagedService](w)
	if service == nil || !metav1.HasAnnotation(service.ObjectMeta, key) {
		return nil
	}
	value := service.Annotations[key]
	if old != nil && metav1.HasAnnotation(old.ObjectMeta, key) && old.Annotations[key] == value {
		return nil
	}
	if !w.byOperator {
		return p.operatorsOnly("set the annotation " + key)
	}
	if value == "true" {
		return nil
	}

	plan, err := p.Client.ServicesV1alpha1().ManagedServicePlans().Get(ctx, service.Spec.PlanRef.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if value == "" || value != plan.Spec.Revision {
		return fmt.Errorf(`metadata.annotations[%s] must be "true", or the plan's current revision (%q)`, key, plan.Spec.Revision)
	}
	return nil
}
