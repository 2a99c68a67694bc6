package console

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// How many of a database's newest records its page lists.
const mostBackups, mostOperations, mostEvents = 10, 8, 15

// eventsRead is more than the hub writes about one object while Kubernetes keeps them. Others can write any number.
const eventsRead = 500

type bindingView struct {
	Name, Role, Namespace, Secret, Endpoint, Message string
	Badge                                            badge
}

type backupView struct {
	Name, Origin, Message string
	Time                  metav1.Time
	Until                 *metav1.Time
	Badge                 badge
	Restorable            bool
}

type operationView struct {
	v1alpha1.ServiceOperation
	Badge badge
	// Stage is how many of the stages requested, accepted, running and finished it has reached.
	Stage     int
	Target    string
	MayCancel bool
}

func (d *database) addBindings(bindings []v1alpha1.ServiceBinding) {
	for _, b := range bindings {
		view := bindingView{
			Name: b.Name, Role: b.Spec.Role, Namespace: b.Spec.Consumer.Namespace, Secret: jobs.SecretName(b),
			Endpoint: jobs.Endpoint(b), Badge: badge{good, "Delivered"},
		}
		switch ready := jobs.Condition(b.Status.Conditions, v1alpha1.ConditionReady); {
		case b.Status.ObservedGeneration < b.Generation:
			view.Badge = badge{busy, "Waiting"}
		case jobs.BindingWaits(ready):
			view.Badge, view.Message = badge{busy, "Waiting"}, ready.Message
		case ready.Status != metav1.ConditionTrue:
			view.Badge, view.Message = badge{bad, words(ready.Reason)}, ready.Message
		}
		d.Bindings = append(d.Bindings, view)
	}
}

func (d *database) addBackups(backups []v1alpha1.ServiceBackup) {
	d.AllBackups = len(backups)
	for _, b := range backups[:min(len(backups), mostBackups)] {
		view := backupView{Name: b.Name, Origin: string(b.Spec.Origin), Time: metav1.NewTime(jobs.BackupTime(b)), Until: b.Status.Recovery.RetainUntil, Badge: backupBadge(b)}
		restorable := jobs.Condition(b.Status.Conditions, v1alpha1.ConditionRestorable)
		if view.Restorable = canRestore(b); restorable.Status != metav1.ConditionTrue {
			view.Message = cmp.Or(b.Status.Backup.Message, restorable.Message)
		}
		d.Backups = append(d.Backups, view)
	}
}

// canRestore also holds for a backup whose archive was broken off later. It can be restored up to then.
func canRestore(b v1alpha1.ServiceBackup) bool {
	restorable := jobs.Condition(b.Status.Conditions, v1alpha1.ConditionRestorable)
	return restorable.Status == metav1.ConditionTrue || restorable.Reason == v1alpha1.ReasonArchiveBroken
}

func backupBadge(b v1alpha1.ServiceBackup) badge {
	switch restorable, verified := jobs.Condition(b.Status.Conditions, v1alpha1.ConditionRestorable), b.Status.Verification; {
	case b.Status.Backup.Phase == v1alpha1.BackupFailed:
		return badge{bad, "Failed"}
	case restorable.Reason == v1alpha1.ReasonBackupNotCompleted:
		return badge{busy, "Running"}
	case restorable.Status != metav1.ConditionTrue:
		return badge{warn, words(restorable.Reason)}
	case verified != nil && verified.Result == v1alpha1.VerificationSucceeded:
		return badge{good, "Verified"}
	default:
		return badge{good, "Restorable"}
	}
}

func (d *database) addOperations(all []v1alpha1.ServiceOperation, mayCancel bool) {
	for i, o := range all {
		if i >= mostOperations && o.Status.Phase.Final() {
			break
		}
		view := operationView{ServiceOperation: o, Badge: operationBadge(o.Status.Phase), Stage: 1, MayCancel: mayCancel && jobs.Cancellable(&o)}
		for _, reached := range []*metav1.Time{o.Status.AcceptedAt, o.Status.StartedAt} {
			if reached != nil {
				view.Stage++
			}
		}
		if o.Status.Phase == v1alpha1.OperationAwaitingApproval {
			view.Status.Message = awaitsApproval
		}
		if o.Spec.Type == v1alpha1.OperationRestoreToNew {
			view.Target = o.Status.Result[v1alpha1.ResultTargetName]
		}
		d.Operations = append(d.Operations, view)
	}
}

func (d *database) readEvents(ctx context.Context, v *visit, selector string) error {
	list, err := v.events.Events(d.Project).List(ctx, metav1.ListOptions{FieldSelector: selector, Limit: eventsRead})
	if d.EventsHidden = apierrors.IsForbidden(err); d.EventsHidden {
		return nil
	} else if err != nil {
		return err
	}
	// An Event's name ends in the time of its creation, which orders those of one second.
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	d.Events = list.Items[:min(len(list.Items), mostEvents)]
	return nil
}
