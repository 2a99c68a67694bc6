package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Binding checks the form of a ServiceBinding. Whether the service has the role is told in its status.
func Binding(b *v1alpha1.ServiceBinding) field.ErrorList {
	spec, consumer, delivery := b.Spec, specPath.Child("consumer"), specPath.Child("delivery")
	return slices.Concat(
		reference(specPath.Child("serviceRef"), spec.ServiceRef),
		ifSet(specPath.Child("serviceUID"), spec.ServiceUID, uid),
		labelName(specPath.Child("role"), spec.Role),
		oneOf(v1alpha1.ConsumerServiceAccount)(consumer.Child("kind"), spec.Consumer.Kind),
		ifSet(consumer.Child("name"), spec.Consumer.Name, objectName),
		labelName(consumer.Child("namespace"), spec.Consumer.Namespace),
		oneOf(v1alpha1.DeliveryDataPlaneLocalSecret)(delivery.Child("mode"), spec.Delivery.Mode),
		ifSet(delivery.Child("secretName"), spec.Delivery.SecretName, objectName),
		oneOf(v1alpha1.EndpointReadWrite, v1alpha1.EndpointReadOnly)(delivery.Child("endpointName"), spec.Delivery.EndpointName),
		conditions(b.Status.Conditions),
	)
}

// BindingUpdate keeps a binding with its role.
func BindingUpdate(b, old *v1alpha1.ServiceBinding) field.ErrorList {
	renamed := b.Spec.ServiceRef != old.Spec.ServiceRef
	return slices.Concat(
		unchanged(specPath.Child("role"), b.Spec.Role, old.Spec.Role, "create another binding"),
		require(!renamed || b.Spec.ServiceUID == "" || b.Spec.ServiceUID != old.Spec.ServiceUID,
			field.Invalid(specPath.Child("serviceUID"), b.Spec.ServiceUID, "is that of the former service; change or remove it together with spec.serviceRef")),
	)
}
