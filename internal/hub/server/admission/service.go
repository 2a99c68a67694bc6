package admission

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	return nil
}

func deletionWarning(s *v1alpha1.ManagedService) string {
	switch {
	case s.Status.DataPlane == "":
		return ""
	case s.Spec.DeletionPolicy == v1alpha1.DeletionRetain:
		return fmt.Sprintf("%s: the instance keeps running in namespace %s of cluster %s, and its name, plan slot and capacity stay held "+
			"until that namespace is deleted; see kubectl get dispositions -n %s",
			v1alpha1.ReasonRetained, s.Status.InstanceNamespace, s.Status.Cluster, s.Namespace)
	case s.Spec.DeletionPolicy == v1alpha1.DeletionDelete && s.Annotations[v1alpha1.AnnotationConfirmDelete] != s.Name:
		return fmt.Sprintf("%s: the deletion waits, and destroys nothing, until the service has the annotation %s=%s or its policy is Retain",
			v1alpha1.ReasonDeletionConfirmationNeeded, v1alpha1.AnnotationConfirmDelete, s.Name)
	default:
		return ""
	}
}

// reserveAdoption lets only operators move a service to another revision of the catalog.
func (p *Plugin) reserveAdoption(ctx context.Context, w write) error {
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
