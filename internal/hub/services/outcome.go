package services

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/backup"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// recordOutcome writes into the disposition what has been established: an outcome, and the release of a retained namespace.
func recordOutcome(ctx context.Context, s *scope) error {
	if s.Held() {
		if err := advanceOutcome(ctx, s); err != nil {
			return err
		}
	}
	if s.Disposition == nil || !s.Disposition.Status.GuardReleaseDue() {
		return nil
	}
	var release *v1alpha1.NamespaceRelease
	switch answer := s.Instance.Actions.Guard; {
	case answer == remote.BackupGuardLifted:
		release = &v1alpha1.NamespaceRelease{State: v1alpha1.NamespaceReleased, At: metav1.Time{Time: s.Now}}
	case answer == remote.BackupGuardFenceMissing && s.Disposition.Status.Resolution == nil:
		release = backup.Skipped(v1alpha1.ReasonFenceMissing, s.Now)
	default:
		return nil
	}
	err := s.updateDispositionStatus(ctx, func(status *v1alpha1.ServiceDispositionStatus) { status.NamespaceRelease = release })
	if err == nil {
		warnOfSkippedRelease(s)
	}
	return err
}

func advanceOutcome(ctx context.Context, s *scope) (err error) {
	// A cluster that the cache shows as gone is confirmed by an uncached read.
	source := observed.Unreadable
	if binding := s.Disposition.Spec.Binding; s.Management.Bound(s.Namespace, binding) == observed.Absent {
		if source, err = s.Management.ReadBound(ctx, s.Namespace, binding); err != nil {
			return err
		}
	}
	next := disposition.Advance(s.Disposition.Status, s.Evidence(source), s.Now)
	if next.Outcome == s.Disposition.Status.Outcome {
		return nil
	}
	if next.LastDeployment = nil; next.Unresolved() && s.Deployment != nil {
		next.LastDeployment = &s.Deployment.Spec
	}
	if next.Outcome == v1alpha1.OutcomeRetained {
		// This is decided with the outcome, because the runner's record can no longer be read once the plane has retired.
		next.NamespaceRelease = backup.NamespaceRelease(backup.Detach{
			Policy:       s.Deployment.Spec.Deletion.Policy,
			Runner:       s.Instance.Status,
			Acknowledged: s.Deployment.Status.AcknowledgedBackups,
			Retention:    backup.Retention(s.Deployment.Spec),
		}, s.Now)
	}

	if err := s.updateDispositionStatus(ctx, func(status *v1alpha1.ServiceDispositionStatus) { *status = next }); err != nil {
		return err
	}
	s.Events.Eventf(s.Disposition, corev1.EventTypeNormal, string(next.Outcome), "Service %s/%s: %s", s.Namespace, s.ID.Name, next.Cause)
	warnOfSkippedRelease(s)
	return nil
}

func warnOfSkippedRelease(s *scope) {
	if release := s.Disposition.Status.NamespaceRelease; release != nil && release.State == v1alpha1.NamespaceReleaseSkipped && s.Disposition.Status.Unresolved() {
		s.Events.Event(s.Disposition, corev1.EventTypeWarning, v1alpha1.ReasonNamespaceReleaseSkipped, backup.Explain(release.Reason))
	}
}
