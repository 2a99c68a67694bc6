package services

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/connector/remote"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/ledger/disposition"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/status"
	"github.com/servicehub/servicehub/internal/kubedc"
	"github.com/servicehub/servicehub/internal/program/panics"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	typed "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
)

// pass is one visit to a placement. Each step keeps the records in it as they are stored.
type pass struct {
	*placer
	status.Input
	key
	services     typed.ManagedServiceInterface
	dispositions typed.ServiceDispositionInterface
	deployments  typed.ServiceDeploymentInterface

	// project is the zero value if the service is gone.
	project kubedc.Project
	keys    *remote.BackupKeys
	// revisit is when to come back although nothing has signalled a change.
	revisit time.Duration

	// namesake is the UID of the service that has the name now, if one has.
	namesake   types.UID
	operations []*v1alpha1.ServiceOperation
	postponed  error
	// reported is set once the service's status is up to date.
	reported bool
}

func (p *placer) reconcile(ctx context.Context, k key) (time.Duration, error) {
	if p.canAwaitReadBack(k) {
		return 0, nil
	}
	api := p.Client.ServicesV1alpha1()
	s := &pass{
		placer:       p,
		key:          k,
		Input:        status.Input{Now: time.Now()},
		services:     api.ManagedServices(k.Namespace),
		dispositions: api.ServiceDispositions(p.HubNamespace),
		deployments:  api.ServiceDeployments(p.HubNamespace),
	}
	err := s.run(ctx)
	switch {
	case errors.Is(err, errNotReadBack):
		return 0, nil
	case err != nil:
		// The pass is retried for its own error, and this write with it.
		_ = s.reportFailure(ctx, err)
		return 0, err
	default:
		return s.revisit, s.postponed
	}
}

func (s *pass) run(ctx context.Context) (err error) {
	defer panics.Recover(&err)
	for _, step := range []func(context.Context) error{
		s.read,
		s.place,
		s.observe,
		s.catchUp,
		s.readOperations,
		s.acknowledgeBackups,
		s.recordOutcome,
		s.recordRelease,
		s.end,
		s.confirmFinalBackup,
		s.adoptBackupMethod,
		s.revise,
		s.markDispatched,
		s.operate,
		s.bind,
		s.push,
		s.settle,
		s.release,
		s.keepBackups,
		s.report,
		s.finalize,
		s.collect,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *pass) read(ctx context.Context) error {
	name := disposition.Name(s.ID.UID)
	var serviceErr, dispositionErr, deploymentErr error
	s.Service, serviceErr = found(s.services.Get(ctx, s.ID.Name, metav1.GetOptions{}))
	s.Disposition, dispositionErr = found(s.dispositions.Get(ctx, name, metav1.GetOptions{}))
	s.Deployment, deploymentErr = found(s.deployments.Get(ctx, name, metav1.GetOptions{}))
	if err := cmp.Or(serviceErr, dispositionErr, deploymentErr); err != nil {
		return err
	}
	// A binding or an operation may give any UID, also that of another Project's service.
	if d := s.Disposition; d == nil || d.Spec.Project.Name != s.Namespace || d.Spec.Service != s.ID {
		s.Disposition = nil
	}
	if d := s.Deployment; d == nil || d.Spec.Project.Name != s.Namespace || d.Spec.Service != s.ID {
		s.Deployment = nil
	}
	if s.Service != nil {
		s.namesake = s.Service.UID
	}
	if s.Service == nil || s.Service.UID != s.ID.UID {
		s.Service = nil
		return nil
	}

	// A namespace's deletion deletes its services, so for a deleted service the cache may be just too old.
	var presence observed.Presence
	var err error
	if s.project, presence = s.Management.Project(s.Namespace); presence != observed.Present || s.Service.DeletionTimestamp != nil {
		s.project, _, err = s.Management.ReadProject(ctx, s.Namespace)
	}
	return err
}

// observe reads the plane after the disposition exists. The registrar leaves
// Active before it counts dispositions, so one of the two sees the other.
func (s *pass) observe(ctx context.Context) error {
	if s.Disposition == nil || !s.Disposition.Status.Held() {
		return nil
	}
	placement := s.Disposition.Spec
	var err error
	if s.Plane, err = found(s.Client.ServicesV1alpha1().ServiceDataPlanes().Get(ctx, placement.DataPlane, metav1.GetOptions{})); err != nil {
		return err
	}
	s.Retiring = s.registrationOver() || s.Plane.Status.Registration.Phase == v1alpha1.RegistrationRetiringHeld

	s.Watched = watchedUnder(s.Connector.Plane(placement.DataPlane)) == bindingOf(placement)
	s.Instance = s.Connector.Instance(placement.DataPlane, s.ID.UID)
	return nil
}

// registrationOver means that the hub has stopped listening for the placement's receipt.
func (s *pass) registrationOver() bool {
	if s.Plane == nil {
		return true
	}
	registration := s.Plane.Status.Registration
	return registration.Generation != s.Disposition.Spec.Generation ||
		registration.Phase == v1alpha1.RegistrationRetired || registration.Phase == v1alpha1.RegistrationPlaneLost
}

func (s *pass) circumstances() deployment.Circumstances {
	return deployment.Circumstances{
		Service:            s.Service,
		ProjectTerminating: s.project.DeletedAt != nil || (s.Plane != nil && s.Plane.Status.Registration.Reason == v1alpha1.ReasonProjectDeleting),
		Retiring:           s.Retiring,
		Active:             s.planeActive(),
		Reachable:          s.Watched,
		Unattested:         !attested(s.Plane),
		Delivered:          s.Instance.Delivered,
	}
}

func (s *pass) planeActive() bool {
	return s.Plane != nil && !s.Retiring && s.Plane.Status.Registration.Phase == v1alpha1.RegistrationActive
}

// live means that the placement is Active, and ending that it has a reason not to stay so.
func (s *pass) live() bool {
	return s.Disposition != nil && s.Disposition.Status.Outcome == v1alpha1.OutcomeActive
}

func (s *pass) ending() bool {
	return s.circumstances().Cause() != ""
}

func (s *pass) dispatched() bool {
	return s.Disposition.Status.DispatchedAt != nil
}

func (s *pass) revisitIn(wait time.Duration) {
	if s.revisit == 0 || wait < s.revisit {
		s.revisit = wait
	}
}

// watchedUnder is the zero Binding unless the runner's records have been read on a working connection.
func watchedUnder(seen remote.PlaneObservation) remote.Binding {
	if seen.Mode != remote.Manage || seen.Connection.State != remote.Healthy || seen.ReportHealth.State == remote.Unknown {
		return remote.Binding{}
	}
	return seen.Binding
}

func bindingOf(placement v1alpha1.ServiceDispositionSpec) remote.Binding {
	bound := placement.Binding
	return remote.Binding{ClusterUID: bound.Cluster.UID, ControlPlaneUID: bound.ControlPlane.UID, KubeSystemUID: bound.KubeSystemUID}
}

// found turns NotFound into nil.
func found[T any](obj *T, err error) (*T, error) {
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return obj, err
}
