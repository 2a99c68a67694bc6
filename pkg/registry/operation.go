package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/warning"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type operation = v1alpha1.ServiceOperation

func operationKind(predict func(context.Context, *operation) []metav1.Condition) kind[*operation, v1alpha1.ServiceOperationSpec, v1alpha1.ServiceOperationStatus] {
	return kind[*operation, v1alpha1.ServiceOperationSpec, v1alpha1.ServiceOperationStatus]{
		resource:   "serviceoperations",
		shortNames: []string{"sop"},
		namespaced: true,
		parts: func(o *operation) (*v1alpha1.ServiceOperationSpec, *v1alpha1.ServiceOperationStatus) {
			return &o.Spec, &o.Status
		},
		validate:       validation.Operation,
		validateUpdate: validation.OperationUpdate,
		initialize: func(ctx context.Context, o *operation, _ bool) error {
			o.Spec.IdempotencyKey = cmp.Or(o.Spec.IdempotencyKey, defaultKey(o.Name))
			for _, obstacle := range predict(ctx, o) {
				warning.AddWarning(ctx, "", obstacle.Reason+": "+obstacle.Message)
			}
			const message = "The hub has not looked at this operation yet."
			o.Status.Phase, o.Status.Reason, o.Status.Message = v1alpha1.OperationPending, v1alpha1.ReasonPending, message
			o.Status.Conditions = []metav1.Condition{pendingCondition(o, message)}
			return nil
		},
		prepareUpdate: func(_ context.Context, o, old *operation) {
			o.Spec.ServiceUID, o.Spec.IdempotencyKey = cmp.Or(o.Spec.ServiceUID, old.Spec.ServiceUID), cmp.Or(o.Spec.IdempotencyKey, old.Spec.IdempotencyKey)
		},
		fields: map[string]func(*operation) string{
			"spec.serviceRef.name": func(o *operation) string { return o.Spec.ServiceRef.Name },
			"spec.serviceUID":      func(o *operation) string { return string(o.Spec.ServiceUID) },
			"spec.type":            func(o *operation) string { return string(o.Spec.Type) },
			"status.phase":         func(o *operation) string { return string(o.Status.Phase) },
		},
		columns: []column[*operation]{
			textColumn("Service", "The service that is operated on.", func(o *operation) string { return o.Spec.ServiceRef.Name }),
			textColumn("Type", "The type of operation.", func(o *operation) v1alpha1.OperationType { return o.Spec.Type }),
			textColumn("Phase", "How far it has come.", func(o *operation) v1alpha1.OperationPhase { return o.Status.Phase }),
			textColumn("Reason", "What it waits for, or how it ended.", func(o *operation) string { return o.Status.Reason }),
			textColumn("Message", "What to do about that.", func(o *operation) string { return o.Status.Message }).wide(),
		},
	}
}

// defaultKey is the operation's name, or the digest of one that is too long for a key.
func defaultKey(name string) string {
	if len(name) > validation.MaxIdempotencyKey {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return name
}
