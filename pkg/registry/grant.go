package registry

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type grant = v1alpha1.ServiceDataPlaneGrant

func grantKind(followedWithdrawal func(context.Context, *grant) (types.UID, error)) kind[*grant, v1alpha1.ServiceDataPlaneGrantSpec, v1alpha1.ServiceDataPlaneGrantStatus] {
	return kind[*grant, v1alpha1.ServiceDataPlaneGrantSpec, v1alpha1.ServiceDataPlaneGrantStatus]{
		resource:   "servicedataplanegrants",
		shortNames: []string{"sdpg"},
		namespaced: true,
		parts: func(g *grant) (*v1alpha1.ServiceDataPlaneGrantSpec, *v1alpha1.ServiceDataPlaneGrantStatus) {
			return &g.Spec, &g.Status
		},
		validate:       validation.Grant,
		validateUpdate: validation.GrantUpdate,
		irreplaceable:  true,
		initialize: func(ctx context.Context, g *grant, _ bool) error {
			follows, err := followedWithdrawal(ctx, g)
			if err != nil {
				return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot tell whether the cluster's consent was withdrawn; try again: %v", err))
			}
			g.Status.FollowsWithdrawalOf = follows
			g.Status.Phase = v1alpha1.GrantPending
			g.Status.Conditions = []metav1.Condition{pendingCondition(g, "The registrar has not looked at this grant yet.")}
			return nil
		},
		prepareUpdate: func(_ context.Context, g, old *grant) {
			g.Status.FollowsWithdrawalOf = old.Status.FollowsWithdrawalOf
		},
		fields: map[string]func(*grant) string{
			"spec.kdcCluster.name": func(g *grant) string { return g.Spec.KdcCluster.Name },
			"status.phase":         func(g *grant) string { return string(g.Status.Phase) },
		},
		columns: []column[*grant]{
			textColumn("Cluster", "The granted KdcCluster.", func(g *grant) string { return g.Spec.KdcCluster.Name }),
			textColumn("Phase", "The phase of the grant.", func(g *grant) v1alpha1.GrantPhase { return g.Status.Phase }),
			readyColumn("Whether the data plane is in service.", func(g *grant) []metav1.Condition { return g.Status.Conditions }),
			textColumn("DataPlane", "The cluster's data plane.", func(g *grant) string { return g.Status.DataPlane }),
			textColumn("Reason", "Why the grant is pending or refused.", func(g *grant) string { return g.Status.Reason }),
			listColumn("Families", "The granted families.", func(g *grant) []string { return g.Spec.Families }).wide(),
		},
	}
}

// pendingCondition makes a new object read as in progress, not as healthy, to a GitOps tool.
func pendingCondition(obj metav1.Object, message string) metav1.Condition {
	return metav1.Condition{
		Type:               v1alpha1.ConditionReady,
		Status:             metav1.ConditionFalse,
		Reason:             v1alpha1.ReasonPending,
		Message:            message,
		ObservedGeneration: obj.GetGeneration(),
		LastTransitionTime: obj.GetCreationTimestamp(),
	}
}
