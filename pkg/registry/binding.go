package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type binding = v1alpha1.ServiceBinding

func bindingKind() kind[*binding, v1alpha1.ServiceBindingSpec, v1alpha1.ServiceBindingStatus] {
	return kind[*binding, v1alpha1.ServiceBindingSpec, v1alpha1.ServiceBindingStatus]{
		resource:   "servicebindings",
		shortNames: []string{"sbind"},
		namespaced: true,
		parts: func(b *binding) (*v1alpha1.ServiceBindingSpec, *v1alpha1.ServiceBindingStatus) {
			return &b.Spec, &b.Status
		},
		validate:       validation.Binding,
		validateUpdate: validation.BindingUpdate,
		initialize: func(_ context.Context, b *binding, _ bool) error {
			b.Status.Conditions = []metav1.Condition{pendingCondition(b, "The hub has not looked at this binding yet.")}
			return nil
		},
		prepareUpdate: func(_ context.Context, b, old *binding) {
			pinsCurrent := b.Status.ServiceRef != nil && *b.Status.ServiceRef == v1alpha1.Incarnation{Name: b.Spec.ServiceRef.Name, UID: b.Spec.ServiceUID}
			if retargeted := b.Spec.ServiceRef != old.Spec.ServiceRef || b.Spec.ServiceUID != old.Spec.ServiceUID && !pinsCurrent; retargeted {
				b.Status.ServiceRef, b.Status.RetargetedGeneration = nil, old.Generation+1
			}
		},
		fields: map[string]func(*binding) string{
			"spec.serviceRef.name": func(b *binding) string { return b.Spec.ServiceRef.Name },
		},
		columns: []column[*binding]{
			textColumn("Service", "The bound service.", func(b *binding) string { return b.Spec.ServiceRef.Name }),
			textColumn("Role", "The database role.", func(b *binding) string { return b.Spec.Role }),
			textColumn("Secret", "The delivered Secret in the tenant cluster.", func(b *binding) string {
				if secret := b.Status.SecretRef; secret != nil {
					return secret.Namespace + "/" + secret.Name
				}
				return ""
			}),
			readyColumn("Whether the Secret is in place.", func(b *binding) []metav1.Condition { return b.Status.Conditions }),
			textColumn("Reason", "The reason of the Ready condition.", func(b *binding) string { return readyCondition(b.Status.Conditions).Reason }),
			numberColumn("Version", "The version of the password.", func(b *binding) int64 { return b.Status.CredentialVersion }).wide(),
		},
	}
}
