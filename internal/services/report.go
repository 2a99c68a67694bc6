package services

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/services/status"
)

// report writes the service's status, if it has changed.
func (s *pass) report(ctx context.Context) (err error) {
	if s.Service == nil {
		return nil
	}
	next := status.Derive(s.Input)
	if equality.Semantic.DeepEqual(next, s.Service.Status) {
		return nil
	}
	s.Service.Status = next
	s.Service, err = s.services.UpdateStatus(ctx, s.Service, metav1.UpdateOptions{})
	return err
}
