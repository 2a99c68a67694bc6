package services

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// report writes the service's status, if it has changed.
func (s *pass) report(ctx context.Context) error {
	if s.Service == nil {
		return nil
	}
	before := s.Service.Status
	if err := s.writeStatus(ctx, status.Derive(s.Input)); err != nil {
		return err
	}
	s.reported = true
	if revoking(s.Service.Status) && !revoking(before) && s.Plane.Status.Registration.Revocation != nil {
		s.Events.Eventf(s.Service, corev1.EventTypeWarning, v1alpha1.ReasonDataPlaneRevoking,
			"The consent for cluster %s was withdrawn. Unless it is reinstated by %s, this service is detached: it keeps its data, and is no longer managed",
			s.Service.Status.Cluster, s.Plane.Status.Registration.Revocation.Deadline.UTC().Format(time.RFC3339))
	}
	return nil
}

func revoking(status v1alpha1.ManagedServiceStatus) bool {
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	return ready != nil && ready.Reason == v1alpha1.ReasonDataPlaneRevoking
}

// reportFailure keeps a service from staying Ready while an error that no retry mends keeps the hub from looking at it.
func (s *pass) reportFailure(ctx context.Context, cause error) (err error) {
	lasting := errors.Is(cause, panics.Err) || errors.Is(cause, ledger.ErrUnreadable) ||
		apierrors.IsStoreReadError(cause) || apierrors.IsInvalid(cause) || apierrors.IsForbidden(cause)
	if !lasting || s.reported {
		return nil
	}
	// The failed step may have left the service half changed.
	if s.Service, err = found(s.services.Get(ctx, s.ID.Name, metav1.GetOptions{})); err != nil || s.Service == nil || s.Service.UID != s.ID.UID {
		return err
	}
	return s.writeStatus(ctx, status.ReconcileFailed(s.Service, s.Now))
}

func (s *pass) writeStatus(ctx context.Context, next v1alpha1.ManagedServiceStatus) (err error) {
	if !equality.Semantic.DeepEqual(next, s.Service.Status) {
		s.Service.Status = next
		s.Service, err = s.services.UpdateStatus(ctx, s.Service, metav1.UpdateOptions{})
	}
	return err
}
