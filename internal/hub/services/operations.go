package services

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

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

// syncOperations returns the service's operations as they are stored, oldest first.
func syncOperations(ctx context.Context, s *scope, bucketClaim observed.Presence) (all []*operation.Operation, err error) {
	j := &operationsJob{scope: s, bucketClaim: bucketClaim}
	if err = j.read(ctx); err == nil {
		err = j.run(ctx)
	}
	if errors.Is(err, errNotStored) {
		err = nil
	}
	return j.all, err
}

// isForeign is true of an operation that gives the UID of another service, which may be another Project's.
func (s *scope) isForeign(o *operation.Operation) bool {
	return o.Namespace != s.Namespace || o.Spec.ServiceRef.Name != s.ID.Name
}

func (s *scope) cachedOperations() []*operation.Operation {
	named := s.Cache.Operations.By(controller.ByServiceName, controller.ServiceName(s.Namespace, s.ID.Name))
	return slices.DeleteFunc(named, func(o *operation.Operation) bool { return o.Spec.ServiceUID != s.ID.UID })
}

func (j *operationsJob) read(ctx context.Context) error {
	if j.all = j.cachedOperations(); j.needsUncached() {
		list, err := j.api.ServiceOperations(j.Namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("spec.serviceUID", string(j.ID.UID)).String(),
		})
		if err != nil {
			return err
		}
		j.all = slices.DeleteFunc(apiresult.Pointers(list.Items), j.isForeign)
	}
	slices.SortFunc(j.all, func(a, b *operation.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return nil
}

// needsUncached holds while any operation is unfinished, so that two of a group cannot both start.
// It also holds while the cache may lack one that the hub has just made for an edit.
func (j *operationsJob) needsUncached() bool {
	if j.Deployment != nil && j.Service != nil {
		summary := ptr.Deref(j.Service.Status.OperationSummary, v1alpha1.OperationSummary{})
		lastMissing := summary.Last != nil && !slices.ContainsFunc(j.all, func(o *operation.Operation) bool { return o.Name == summary.Last.Name })
		edited := j.Service.Generation > 1 &&
			(j.Service.Status.ObservedGeneration < j.Service.Generation || len(operation.ForEdits(j.Service, j.Deployment, j.all, j.Instance.Status)) > 0)
		if summary.Current != nil || lastMissing || edited {
			return true
		}
	}
	requested := j.Deployment != nil && operation.HasRequests(j.Deployment.Spec)
	return requested || slices.ContainsFunc(j.all, func(o *operation.Operation) bool { return !o.Status.Phase.Final() })
}

func (j *operationsJob) run(ctx context.Context) error {
	j.postpone(j.syncEdits(ctx))
	for i := range j.all {
		// An operation that arrives during a cached reconcile waits for the uncached one that its own event brings.
		if !j.all[i].Status.Phase.Final() && !j.cached {
			if err := j.advance(ctx, i); err != nil {
				return err
			}
		}
		if o := j.all[i]; o.Status.Phase.Final() {
			if err := j.keepFinished(ctx, i); err != nil {
				return err
			}
		} else if due := operation.DueAt(o, operation.Inputs{Plan: j.plan(), Service: j.Service, Now: j.Now}); due.After(j.Now) {
			j.requeueIn(due.Sub(j.Now))
		}
	}
	if !j.TakesChanges() {
		return nil
	}
	j.postpone(j.scheduleVerification(ctx))
	return j.amendDeployment(ctx, operation.WithoutFinishedRequests(j.Deployment.Spec, j.all))
}

// keepFinished brings a finished operation's conditions up to date, and prunes it when that is due.
func (j *operationsJob) keepFinished(ctx context.Context, i int) error {
	err := j.store(ctx, i, operation.Next(j.all[i], operation.Inputs{Now: j.Now}))
	if err == nil && operation.IsEdit(j.all[i]) && j.Running() {
		err = j.store(ctx, i, operation.Supersede(j.all[i], j.Service, j.Deployment, j.Instance.Status, j.Now))
	}
	if err == nil {
		j.postpone(j.prune(ctx, j.all[i]))
	}
	return err
}

// advance stores the phase Accepted before the operation has any effect. That
// write is conditional, so an operation is never both cancelled and carried out.
func (j *operationsJob) advance(ctx context.Context, i int) (err error) {
	if j.all[i].Spec.ServiceUID == "" && j.fillServiceUID(ctx, i) {
		return nil
	}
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
	next, err := j.reserveForEdit(ctx, o, operation.Next(o, in))
	if err == nil {
		err = j.store(ctx, i, next)
	}
	if err != nil {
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
	before := j.all[i].Status
	if err := apiresult.Update(ctx, &j.all[i], j.api.ServiceOperations(j.Namespace).UpdateStatus, func(o *operation.Operation) { o.Status = status }); err != nil {
		j.postpone(err)
		return errNotStored
	}
	j.announceOperation(j.all[i], before)
	return nil
}
