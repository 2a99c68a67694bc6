package services

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/apiresult"
	"github.com/servicehub/servicehub/internal/hub/controller/observed"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// readOperations reads past the cache while there is work, so that two operations of a group cannot both start.
func (s *pass) readOperations(ctx context.Context) error {
	foreign := func(o *operation.Operation) bool {
		return o.Namespace != s.Namespace || o.Spec.ServiceRef.Name != s.ID.Name
	}
	s.operations = slices.DeleteFunc(s.Cache.Operations.By(controller.ByService, string(s.ID.UID)), foreign)
	requested := s.Deployment != nil && len(s.Deployment.Spec.BackupRequests) > 0
	if requested || slices.ContainsFunc(s.operations, func(o *operation.Operation) bool { return !o.Status.Phase.Final() }) {
		list, err := s.Client.ServicesV1alpha1().ServiceOperations(s.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.serviceUID", string(s.ID.UID)).String(),
		})
		if err != nil {
			return err
		}
		s.operations = slices.DeleteFunc(apiresult.Pointers(list.Items), foreign)
	}
	slices.SortFunc(s.operations, func(a, b *operation.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return nil
}

// operate moves each operation on, oldest first.
func (s *pass) operate(ctx context.Context) error {
	for i, o := range s.operations {
		if !o.Status.Phase.Final() {
			if err := s.advance(ctx, i); errors.Is(err, errNotStored) {
				return nil
			} else if err != nil {
				return err
			}
		}
		if o = s.operations[i]; o.Status.Phase.Final() {
			s.postpone(s.prune(ctx, o))
		} else if due := operation.DueAt(o, operation.World{Plan: s.plan(), Now: s.Now}); due.After(s.Now) {
			s.revisitIn(due.Sub(s.Now))
		}
	}
	if !s.takesWork() {
		return nil
	}
	next := s.Deployment.Spec
	next.BackupRequests = slices.DeleteFunc(slices.Clone(next.BackupRequests), func(uid types.UID) bool {
		return !slices.ContainsFunc(s.operations, func(o *operation.Operation) bool { return o.UID == uid && operation.UnderWay(o) })
	})
	return s.amend(ctx, next)
}

// errNotStored ends the work on operations for this pass: the rest would be judged against a stale one.
var errNotStored = errors.New("the operation's status was not stored")

// advance stores Accepted before any effect. That write is conditional, so it either beats a cancellation or loses to it.
func (s *pass) advance(ctx context.Context, i int) error {
	o, w := s.operations[i], s.operationWorld()
	var target *v1alpha1.ManagedService
	var err error
	if w.Pruned, err = s.prunedBefore(ctx, o); err != nil {
		s.postpone(err)
		return errNotStored
	}
	if operation.Repeats(o, w) {
		return s.replay(ctx, i, w)
	}
	if o.Spec.Restore != nil {
		if target, err = s.observeRestore(ctx, o, &w); apierrors.IsStoreReadError(err) {
			s.postpone(err)
			return nil
		} else if err != nil {
			return err
		}
	}
	if o, err = s.storeOperation(ctx, i, operation.Next(o, w)); err != nil || o.Status.Phase != v1alpha1.OperationAccepted {
		return err
	}

	var result map[string]string
	var refused *refusal.Refusal
	switch {
	case o.Spec.Restore != nil:
		if result, refused, err = s.createTarget(ctx, o, target, w.Restore); err != nil {
			s.postpone(err)
			return nil
		}
	case s.takesWork():
		if err = s.commit(ctx, o); err != nil && !errors.As(err, &refused) {
			return err
		}
	default:
		return nil
	}
	_, err = s.storeOperation(ctx, i, operation.Start(o, refused, result, s.Now))
	return err
}

// commit reserves any growth, and then records the change.
func (s *pass) commit(ctx context.Context, o *operation.Operation) error {
	next := deployment.Operate(s.Deployment.Spec, o, s.Now)
	if next.Sequence == s.Deployment.Spec.Sequence {
		return nil
	}
	if err := s.grow(ctx, next.Configuration.Size); err != nil {
		return err
	}
	return s.writeDeployment(ctx, next)
}

func (s *pass) storeOperation(ctx context.Context, i int, status v1alpha1.ServiceOperationStatus) (*operation.Operation, error) {
	o := s.operations[i]
	if equality.Semantic.DeepEqual(status, o.Status) {
		return o, nil
	}
	o = o.DeepCopy()
	o.Status = status
	o, err := s.Client.ServicesV1alpha1().ServiceOperations(s.Namespace).UpdateStatus(ctx, o, metav1.UpdateOptions{})
	if err != nil {
		s.postpone(err)
		return nil, errNotStored
	}
	s.operations[i] = o
	switch status.Phase {
	case v1alpha1.OperationSucceeded:
		s.Events.Event(o, corev1.EventTypeNormal, status.Reason, status.Message)
	case v1alpha1.OperationFailed, v1alpha1.OperationRejected:
		s.Events.Event(o, corev1.EventTypeWarning, status.Reason, status.Message)
	default:
	}
	return o, nil
}

// plan is the edition that the service is pinned to, or else the current one. It is nil if there is none.
func (s *pass) plan() *v1alpha1.ManagedServicePlanSpec {
	var name string
	switch {
	case s.Deployment != nil:
		return &s.Deployment.Spec.Catalog.Plan
	case s.Service != nil:
		name = s.Service.Spec.PlanRef.Name
	case s.Disposition != nil:
		name = s.Disposition.Spec.Plan
	}
	if plan := s.Cache.Plans.Get("", name); plan != nil {
		return &plan.Spec
	}
	return nil
}

func (s *pass) operationWorld() operation.World {
	w := operation.World{Plan: s.plan(), Runner: s.Instance.Status, Operations: s.operations, Now: s.Now}
	switch {
	case s.Service == nil || s.Service.DeletionTimestamp != nil || s.project.DeletedAt != nil:
		w.Gone = refusal.New(v1alpha1.ReasonServiceIdentityChanged, "No service has this name and UID, or it is being deleted.")
	case s.Disposition != nil && (!s.live() || s.ending()):
		w.Gone = refusal.New(v1alpha1.ReasonDataPlaneRetired, "The service's placement has ended.")
	case s.Deployment == nil || !s.live() || !s.dispatched():
		w.Unavailable = refusal.New(v1alpha1.ReasonServiceNotPlaced, "The operation starts when the service has been placed.")
	case s.Plane.Status.Registration.Phase == v1alpha1.RegistrationRevoking:
		w.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneRevoking, "No operation starts while the cluster's consent is withdrawn.")
	case !s.planeActive() || !s.Watched || meta.IsStatusConditionFalse(s.Plane.Status.Conditions, v1alpha1.ConditionRunnerHeartbeatFresh):
		w.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The operation starts when the cluster and its runner answer. See: kubectl get dataplanes")
	}
	if s.Deployment == nil || s.Plane == nil {
		return w
	}
	w.Deployment, w.Expands = &s.Deployment.Spec, s.expands(s.Deployment.Spec.Configuration.Size.StorageClass)
	switch {
	case s.BucketClaim == observed.Absent || w.Deployment.Bucket == "":
		w.StoreTrouble = refusal.New(v1alpha1.ReasonBucketClaimMissing, "The Project's bucket claim is missing or not Bound.")
	case meta.IsStatusConditionFalse(s.Plane.Status.Conditions, v1alpha1.ConditionObjectStoreReachable):
		w.StoreTrouble = refusal.New(v1alpha1.ReasonBackupStoreUnreachable, "The cluster cannot reach the backup store.")
	}
	if w.Unavailable == nil && s.discovery() == nil {
		w.Unavailable = refusal.New(v1alpha1.ReasonDataPlaneDegraded, "The operation starts when the runner has reported on the cluster.")
	}
	return w
}

func (s *pass) discovery() *protocol.Discovery {
	if report := s.Connector.Plane(s.Plane.Name).Report; report != nil {
		return report.Discovery
	}
	return nil
}

// expands asks both the provider and the cluster: a size that the volumes cannot take could never be taken back.
func (s *pass) expands(class string) bool {
	profile, discovery := s.Cache.Profiles.Get("", s.Plane.Status.Registration.ProviderProfile), s.discovery()
	if profile == nil || discovery == nil || !slices.Contains(discovery.StorageClasses, protocol.StorageClass{Name: class, Expansion: true}) {
		return false
	}
	for _, offered := range profile.Spec.StorageClasses {
		if offered.Name == class {
			return offered.Expansion
		}
	}
	return false
}
