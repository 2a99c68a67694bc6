package services

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/servicehub/servicehub/internal/hub/controller"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/operation"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// operationsJob moves each operation on a service through its phases, oldest first.
type operationsJob struct {
	*scope
	bucketClaim observed.Presence
	// all holds the service's operations, as they are stored.
	all []*operation.Operation
}

// errNotStored ends the job early. The remaining operations would be checked against one whose stored phase is unknown.
var errNotStored = errors.New("the operation's status was not stored")

func syncOperations(ctx context.Context, s *scope, bucketClaim observed.Presence) (err error) {
	j := &operationsJob{scope: s, bucketClaim: bucketClaim}
	if err = j.read(ctx); err == nil {
		err = j.run(ctx)
	}
	if errors.Is(err, errNotStored) {
		return nil
	}
	return err
}

// read lists uncached while any operation is unfinished, so that two operations of a group cannot both start.
func (j *operationsJob) read(ctx context.Context) error {
	// An operation can give the UID of another Project's service.
	foreign := func(o *operation.Operation) bool {
		return o.Namespace != j.Namespace || o.Spec.ServiceRef.Name != j.ID.Name
	}
	j.all = slices.DeleteFunc(j.Cache.Operations.By(controller.ByService, string(j.ID.UID)), foreign)
	requested := j.Deployment != nil && (len(j.Deployment.Spec.BackupRequests) > 0 || j.Deployment.Spec.Replacement != nil)
	if requested || slices.ContainsFunc(j.all, func(o *operation.Operation) bool { return !o.Status.Phase.Final() }) {
		list, err := j.api.ServiceOperations(j.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.serviceUID", string(j.ID.UID)).String(),
		})
		if err != nil {
			return err
		}
		j.all = slices.DeleteFunc(apiresult.Pointers(list.Items), foreign)
	}
	slices.SortFunc(j.all, func(a, b *operation.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return nil
}

func (j *operationsJob) run(ctx context.Context) error {
	for i := range j.all {
		// An operation that arrives during a cached reconcile waits for the uncached one that its own event brings.
		if !j.all[i].Status.Phase.Final() && !j.cached {
			if err := j.advance(ctx, i); err != nil {
				return err
			}
		}
		if o := j.all[i]; o.Status.Phase.Final() {
			j.postpone(j.prune(ctx, o))
		} else if due := operation.DueAt(o, operation.Inputs{Plan: j.plan(), Now: j.Now}); due.After(j.Now) {
			j.requeueIn(due.Sub(j.Now))
		}
	}
	if !j.TakesChanges() {
		return nil
	}
	j.postpone(j.scheduleVerification(ctx))
	return j.amendDeployment(ctx, operation.WithoutFinishedRequests(j.Deployment.Spec, j.all))
}

// advance stores the phase Accepted before the operation has any effect. That
// write is conditional, so an operation is never both cancelled and carried out.
func (j *operationsJob) advance(ctx context.Context, i int) (err error) {
	o, in := j.all[i], operation.InputsOf(j.State, j.plan(), j.bucketClaim)
	in.Operations = j.all
	if in.Pruned, err = j.prunedWithKey(ctx, o); err != nil {
		j.postpone(err)
		return errNotStored
	}
	if operation.Repeats(o, in) {
		return j.replay(ctx, i, in)
	}
	var target *v1alpha1.ManagedService
	if operation.Restores(o) {
		if target, err = j.observeRestore(ctx, o, &in); apierrors.IsStoreReadError(err) {
			j.postpone(err)
			return nil
		} else if err != nil {
			return err
		}
	}

	if err := j.recordVerification(ctx, o); err != nil {
		j.postpone(err)
		return nil
	}
	if err := j.store(ctx, i, operation.Next(o, in)); err != nil {
		return err
	}
	switch o = j.all[i]; {
	case o.Status.Phase == v1alpha1.OperationAccepted:
		return j.start(ctx, i, target, in.Restore)
	case o.Status.Phase == v1alpha1.OperationRunning && o.Spec.Type == v1alpha1.OperationRestoreInPlace && j.TakesChanges():
		return j.proceedInPlace(ctx, i, in)
	case o.Status.Phase == v1alpha1.OperationRunning && j.TakesChanges():
		return j.recordChange(ctx, operation.Proceed(o, in))
	default:
		return nil
	}
}

// start gives an Accepted operation its effect.
func (j *operationsJob) start(ctx context.Context, i int, target *v1alpha1.ManagedService, restore operation.Restore) (err error) {
	o := j.all[i]
	var result map[string]string
	var refused *refusal.Refusal
	switch {
	case o.Spec.Type == v1alpha1.OperationRestoreInPlace:
		if restore.Source != nil {
			result = map[string]string{v1alpha1.ResultBackupName: restore.Source.Backup.Name}
		}
	case operation.Restores(o):
		if result, refused, err = j.createTarget(ctx, o, target, restore); err != nil {
			j.postpone(err)
			return nil
		}
	case j.TakesChanges():
		if err = j.recordChange(ctx, operation.Apply(j.Deployment.Spec, o, j.Now)); err != nil && !errors.As(err, &refused) {
			return err
		}
	default:
		return nil
	}
	return j.store(ctx, i, operation.Start(o, refused, result, j.Now))
}

// recordChange reserves any growth, and then writes an operation's change into the deployment.
func (j *operationsJob) recordChange(ctx context.Context, next deployment.Spec) error {
	if next.Sequence == j.Deployment.Spec.Sequence {
		return nil
	}
	if err := growReservation(ctx, j.scope, deployment.Charge(next)); err != nil {
		return err
	}
	return j.writeDeployment(ctx, next)
}

func (j *operationsJob) store(ctx context.Context, i int, status v1alpha1.ServiceOperationStatus) error {
	if err := apiresult.Update(ctx, &j.all[i], j.api.ServiceOperations(j.Namespace).UpdateStatus, func(o *operation.Operation) { o.Status = status }); err != nil {
		j.postpone(err)
		return errNotStored
	}
	switch status.Phase {
	case v1alpha1.OperationSucceeded:
		j.Events.Event(j.all[i], corev1.EventTypeNormal, status.Reason, status.Message)
	case v1alpha1.OperationFailed, v1alpha1.OperationRejected:
		j.Events.Event(j.all[i], corev1.EventTypeWarning, status.Reason, status.Message)
	default:
	}
	return nil
}
