package jobs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// OperationEffects say what each type of operation does to a service and its applications.
//
//exhaustive:enforce
var OperationEffects = map[v1alpha1.OperationType]string{
	v1alpha1.OperationBackup:            "Takes a backup now. The database keeps running.",
	v1alpha1.OperationVerifyBackup:      "Restores a backup into a scratch database, checks that it opens, and removes the copy. It needs room for one more instance meanwhile.",
	v1alpha1.OperationRestoreToNew:      "Creates a new database from the backups. The original is not touched.",
	v1alpha1.OperationRestoreInPlace:    "Replaces the data, and discards all that was written after the restored point. The database is down meanwhile, and keeps its address and passwords.",
	v1alpha1.OperationExpandStorage:     "Grows the volumes while the database runs. A volume cannot shrink again.",
	v1alpha1.OperationScale:             "Adds or removes standbys. The primary keeps running.",
	v1alpha1.OperationResize:            "Restarts each instance with the new CPU and memory, which ends its connections.",
	v1alpha1.OperationRotateCredentials: "Sets a new password, and puts it into the bindings' Secrets. The old one opens no new connection, so restart the applications that read it only at start-up.",
	v1alpha1.OperationMinorUpgrade:      "Restarts each instance with another release of the same major version, which ends its connections.",
	v1alpha1.OperationMajorUpgrade:      "Takes a backup, and converts the data to a higher major version. The database is down meanwhile, and only a restore leads back.",
	v1alpha1.OperationSwitchover:        "Makes a standby the primary. Writes pause for some seconds, and nothing is lost.",
	v1alpha1.OperationFailover:          "Makes a standby the primary without waiting for the old one. Every commit that the standby does not have is lost.",
	v1alpha1.OperationRestart:           "Restarts each instance, which ends its connections. A database of one instance is down meanwhile.",
	v1alpha1.OperationHibernate:         "Stops the database and frees its CPU and memory. The volumes stay. No backup is taken meanwhile, and the existing ones still expire.",
	v1alpha1.OperationResume:            "Starts the hibernated database again. The cluster must have room for it.",
}

// OperationRequest asks for one operation.
type OperationRequest struct {
	Type       v1alpha1.OperationType
	Parameters v1alpha1.OperationParameters
	// InWindow lets the operation wait for the service's maintenance window.
	InWindow bool
}

// Operate works out an operation that needs nothing but its parameters.
func (p Project) Operate(service *Service, r OperationRequest) *Job {
	job := &Job{
		Title:   fmt.Sprintf("%s of %s", r.Type, service.Name),
		Effects: []string{OperationEffects[r.Type]},
		Steps:   []Step{p.createOperation(p.newOperation(service.Name, service.UID, r))},
	}
	if r.Type == v1alpha1.OperationFailover || r.Type == v1alpha1.OperationMajorUpgrade {
		job.Name = service.Name
	}
	return job
}

func (p Project) newOperation(service string, uid types.UID, r OperationRequest) *v1alpha1.ServiceOperation {
	o := &v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: service + "-" + strings.ToLower(string(r.Type)) + "-" + p.Suffix},
		Spec:       v1alpha1.ServiceOperationSpec{ServiceRef: v1alpha1.NameReference{Name: service}, ServiceUID: uid, Type: r.Type},
	}
	if r.Parameters != (v1alpha1.OperationParameters{}) {
		o.Spec.Parameters = &r.Parameters
	}
	if r.InWindow {
		o.Spec.Execution.Window = v1alpha1.WindowNextPlanWindow
	}
	return o
}

// createOperation returns a step that fills in the operation's status as it waits.
func (p Project) createOperation(o *v1alpha1.ServiceOperation) Step {
	operations := p.Hub.ServiceOperations(p.Name)
	step := Step{
		Object: "serviceoperation/" + o.Name, Verb: "created", manifest: o, predicts: everyWarning,
		needsRoom: o.Spec.Type != v1alpha1.OperationRestoreToNew && o.Spec.Type != v1alpha1.OperationVerifyBackup,
		write: func(ctx context.Context, dryRun []string) error {
			_, err := operations.Create(ctx, o, createOptions(dryRun))
			return err
		},
	}
	if o.Spec.Execution.Window == v1alpha1.WindowNextPlanWindow {
		return step
	}
	step.await = func(ctx context.Context) (Progress, error) {
		current, err := operations.Get(ctx, o.Name, metav1.GetOptions{})
		if err != nil {
			return Progress{}, err
		}
		o.Status = current.Status
		if phase := o.Status.Phase; phase.Final() && phase != v1alpha1.OperationSucceeded {
			return Progress{}, failure("operation %s is %s (%s)", o.Name, phase, o.Status.Reason).withFix("%s", o.Status.Message)
		}
		progress := Progress{Done: o.Status.Phase.Final(), Reason: cmp.Or(o.Status.Reason, v1alpha1.ReasonPending), Message: o.Status.Message}
		if backup := o.Status.Result[v1alpha1.ResultBackupName]; progress.Done && backup != "" {
			progress.Message += " Backup: " + backup
		}
		return progress, nil
	}
	return step
}

// Cancellable is true of an operation that the hub has not accepted yet.
func Cancellable(o *v1alpha1.ServiceOperation) bool {
	return !o.Status.Phase.Final() && o.Status.AcceptedAt == nil && o.Annotations[v1alpha1.AnnotationCancel] != "true"
}

// Cancel calls off an operation.
func (p Project) Cancel(o *v1alpha1.ServiceOperation) (*Job, error) {
	if !Cancellable(o) {
		return nil, failure("operation %s is %s, and can no longer be cancelled", o.Name, o.Status.Phase)
	}
	return &Job{
		Title:   fmt.Sprintf("Cancel %s of %s", o.Spec.Type, o.Spec.ServiceRef.Name),
		Effects: []string{"The operation has not started, so nothing has changed."},
		Steps:   []Step{p.annotateOperation(o, v1alpha1.AnnotationCancel, "cancelled")},
	}, nil
}

func (p Project) annotateOperation(o *v1alpha1.ServiceOperation, key, verb string) Step {
	annotated := o.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, "true")
	return Step{Object: "serviceoperation/" + o.Name, Verb: verb, manifest: annotated, write: func(ctx context.Context, dryRun []string) error {
		return patchChanges(ctx, p.Hub.ServiceOperations(p.Name), o, annotated, dryRun)
	}}
}
