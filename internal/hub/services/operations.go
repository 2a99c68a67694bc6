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

// syncOperations reports whether a restore needs the service's recovery credential now.
func syncOperations(ctx context.Context, s *scope, bucketClaim observed.Presence) (credentialWanted bool, err error) {
	j := &operationsJob{scope: s, bucketClaim: bucketClaim}
	if err = j.read(ctx); err == nil {
		err = j.run(ctx)
	}
	if errors.Is(err, errNotStored) {
		err = nil
	}
	return slices.ContainsFunc(j.all, (*operation.Operation).ReadsSource), err
}

// read lists uncached while any operation is unfinished, so that two operations of a group cannot both start.
func (j *operationsJob) read(ctx context.Context) error {
	// An operation can give the UID of another Project's service.
	foreign := func(o *operation.Operation) bool {
		return o.Namespace != j.Namespace || o.Spec.ServiceRef.Name != j.ID.Name
	}
	j.all = slices.DeleteFunc(j.Cache.Operations.By(controller.ByService, string(j.ID.UID)), foreign)
	backingUp := j.Deployment != nil && len(j.Deployment.Spec.BackupRequests) > 0
	if backingUp || slices.ContainsFunc(j.all, func(o *operation.Operation) bool { return !o.Status.Phase.Final() }) {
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
	return j.amendDeployment(ctx, operation.WithoutFinishedBackups(j.Deployment.Spec, j.all))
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
	if o.Spec.Restore != nil {
		if target, err = j.observeRestore(ctx, o, &in); apierrors.IsStoreReadError(err) {
			j.postpone(err)
			return nil
		} else if err != nil {
			return err
		}
	}

	if err := j.store(ctx, i, operation.Next(o, in)); err != nil || j.all[i].Status.Phase != v1alpha1.OperationAccepted {
		return err
	}

	o = j.all[i]
	var result map[string]string
	var refused *refusal.Refusal
	switch {
	case o.Spec.Restore != nil:
		if result, refused, err = j.createTarget(ctx, o, target, in.Restore); err != nil {
			j.postpone(err)
			return nil
		}
	case j.TakesChanges():
		if err = j.recordChange(ctx, o); err != nil && !errors.As(err, &refused) {
			return err
		}
	default:
		return nil
	}
	return j.store(ctx, i, operation.Start(o, refused, result, j.Now))
}

// recordChange reserves any growth, and then writes the operation's change into the deployment.
func (j *operationsJob) recordChange(ctx context.Context, o *operation.Operation) error {
	next := operation.Apply(j.Deployment.Spec, o, j.Now)
	if next.Sequence == j.Deployment.Spec.Sequence {
		return nil
	}
	if err := growReservation(ctx, j.scope, next.Configuration.Size); err != nil {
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
