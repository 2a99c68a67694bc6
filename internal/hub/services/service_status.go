package services

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/ledger"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// writeStatus writes the service's status, if it has changed.
func writeStatus(ctx context.Context, s *scope, in status.Input) error {
	if s.Service == nil {
		return nil
	}
	if err := setStatus(ctx, s, status.Derive(in)); err != nil {
		return err
	}
	if next := status.NextBackup(s.State); !next.IsZero() {
		s.requeueIn(next.Sub(s.Now))
	}
	return nil
}

// writeFailure marks the service as not Ready if its reconcile has failed in a way that
// retries will not fix. Otherwise it would stay Ready while the hub cannot check it.
func writeFailure(ctx context.Context, s *scope, cause error) (err error) {
	lasting := errors.Is(cause, panics.Err) || errors.Is(cause, ledger.ErrUnreadable) ||
		apierrors.IsStoreReadError(cause) || apierrors.IsInvalid(cause) || apierrors.IsBadRequest(cause) || apierrors.IsForbidden(cause)
	if !lasting {
		return nil
	}
	// The reconcile may have failed before it had read the service.
	s.Service, err = apiresult.Found(s.api.ManagedServices(s.Namespace).Get(ctx, s.ID.Name, metav1.GetOptions{}))
	if err != nil || s.Service == nil || s.Service.UID != s.ID.UID {
		return err
	}
	return setStatus(ctx, s, status.ReconcileFailed(s.Service, s.Now))
}

func setStatus(ctx context.Context, s *scope, next v1alpha1.ManagedServiceStatus) error {
	before := s.Service.Status
	err := apiresult.Update(ctx, &s.Service, s.api.ManagedServices(s.Namespace).UpdateStatus, func(service *v1alpha1.ManagedService) { service.Status = next })
	s.announceStatus(before)
	return err
}
