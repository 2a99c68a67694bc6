package services

import (
	"context"
	"time"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// upgradePatience is how long a detach waits for a major upgrade.
const upgradePatience = time.Hour

// followUpgrade moves the deployment to the version that the runner has converted the data to. It comes before that version's first backup is recorded.
func followUpgrade(ctx context.Context, s *scope) error {
	if s.Deployment.Spec.Deletion != nil {
		return nil
	}
	return s.amendDeployment(ctx, deployment.FollowUpgrade(s.Deployment.Spec, s.Instance.Status))
}

// awaitUpgrade holds up a deletion that keeps data, because the runner takes an upgrade no further after it.
// A retained instance could stay stopped, and a final backup be recorded under the wrong version.
func (j *endingJob) awaitUpgrade() *refusal.Refusal {
	spec := j.Deployment.Spec
	if !j.TakesDeletionGrant() || spec.Deletion != nil || !deployment.Upgrading(spec, j.Instance.Status) {
		return nil
	}
	switch policy, left := j.Service.Spec.DeletionPolicy, j.Service.DeletionTimestamp.Add(upgradePatience).Sub(j.Now); {
	case policy == v1alpha1.DeletionSnapshotAndDelete:
		return blockDeletion("The final backup starts once the MajorUpgrade has ended. Wait")
	case policy == v1alpha1.DeletionRetain && left > 0:
		j.requeueIn(left)
		return refusal.New(v1alpha1.ReasonDeletionBlocked, "The instance is detached once its MajorUpgrade has ended, or an hour after the deletion.")
	default:
		return nil
	}
}
