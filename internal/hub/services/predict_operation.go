package services

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// PredictOperation returns a False condition for each reason for which a new operation would be rejected or wait now.
func (p Predictor) PredictOperation(_ context.Context, o *v1alpha1.ServiceOperation) []metav1.Condition {
	if o.Spec.Type == v1alpha1.OperationRestoreToNew || o.Spec.Type == v1alpha1.OperationVerifyBackup || !p.Cache.HasSynced() || p.Cache.Services.Get(o.Namespace, o.Spec.ServiceRef.Name) != nil {
		return nil
	}
	return []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: v1alpha1.ReasonServiceNotFound, Message: "The Project has no service of this name."}}
}
