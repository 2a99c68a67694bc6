package services

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func attested(plane *v1alpha1.ServiceDataPlane) bool {
	return plane != nil && meta.IsStatusConditionTrue(plane.Status.Conditions, v1alpha1.ConditionBackupAdmissionReady)
}

// decideRelease is stored with the outcome Retained: once the plane retires, the evidence can no longer be read.
func (s *pass) decideRelease() *v1alpha1.NamespaceRelease {
	spec := s.Deployment.Spec
	return backup.Release(backup.Detach{
		Policy:       spec.Deletion.Policy,
		Runner:       s.Instance.Status,
		Acknowledged: s.Deployment.Status.AcknowledgedBackups,
		Retention:    backup.Retention(spec),
	}, s.Now)
}

func (s *pass) announceSkippedRelease() {
	if release := s.Disposition.Status.NamespaceRelease; release != nil && release.State == v1alpha1.NamespaceReleaseSkipped && s.Disposition.Status.Unresolved() {
		s.Events.Event(s.Disposition, corev1.EventTypeWarning, v1alpha1.ReasonNamespaceReleaseSkipped, backup.Explain(release.Reason))
	}
}

// recordRelease stores the cluster's answer to a guard release.
func (s *pass) recordRelease(ctx context.Context) (err error) {
	if s.Disposition == nil || !s.Disposition.Status.GuardReleaseDue() {
		return nil
	}
	status := &s.Disposition.Status
	switch answer := s.Connector.Instance(s.Disposition.Spec.DataPlane, s.ID.UID).Actions.Guard; {
	case answer == remote.BackupGuardLifted:
		status.NamespaceRelease = &v1alpha1.NamespaceRelease{State: v1alpha1.NamespaceReleased, At: metav1.Time{Time: s.Now}}
	case answer == remote.BackupGuardFenceMissing && status.Resolution == nil:
		status.NamespaceRelease = backup.Skipped(v1alpha1.ReasonFenceMissing, s.Now)
	default:
		return nil
	}
	if s.Disposition, err = s.dispositions.UpdateStatus(ctx, s.Disposition, metav1.UpdateOptions{}); err == nil {
		s.announceSkippedRelease()
	}
	return err
}

// errands are what the placement needs of its cluster, whatever its outcome.
func (s *pass) errands() remote.Actions {
	errands := remote.Actions{ReadRecovery: slices.ContainsFunc(s.operations, (*v1alpha1.ServiceOperation).ReadsSource)}
	// The release waits for a restore that reads from the instance, unless an operator has resolved the disposition.
	waits := errands.ReadRecovery && s.Disposition.Status.Resolution == nil
	if d := s.Disposition; d.Status.GuardReleaseDue() && !waits && s.Management.Bound(s.Namespace, d.Spec.Binding) != observed.Absent {
		errands.ReleaseBackupGuard = remote.BackupGuardRelease{Namespace: d.Spec.InstanceNamespace, NeedsFence: d.Status.Resolution == nil}
	}
	return errands
}
