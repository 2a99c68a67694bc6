package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

var asPlugin = metav1.CreateOptions{FieldManager: jobs.FieldManager}

func (d *drill) placement() v1alpha1.Placement {
	return v1alpha1.Placement{DataPlaneRef: &v1alpha1.NameReference{Name: d.plane.Name}}
}

// newService has its deletion confirmed in advance, so that a plain delete cleans up after a drill that stopped early.
func (d *drill) newService(name string) *v1alpha1.ManagedService {
	return &v1alpha1.ManagedService{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.AnnotationConfirmDelete: name}},
		Spec: v1alpha1.ManagedServiceSpec{
			ClassRef:       v1alpha1.NameReference{Name: d.offering.Spec.Class},
			PlanRef:        v1alpha1.NameReference{Name: d.offering.Name},
			Placement:      d.placement(),
			DeletionPolicy: d.policies[0],
		},
	}
}

func (d *drill) createService(ctx context.Context, name string) error {
	service, err := d.project.Hub.ManagedServices(d.project.Name).Create(ctx, d.newService(name), asPlugin)
	if err != nil {
		return err
	}
	d.services = append(d.services, v1alpha1.Incarnation{Name: name, UID: service.UID})
	return d.awaitReady(ctx, name)
}

func (d *drill) awaitReady(ctx context.Context, name string) error {
	return d.await(ctx, func(ctx context.Context) (string, error) {
		service, err := d.project.Hub.ManagedServices(d.project.Name).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		waitingFor := whyNot(v1alpha1.ConditionReady, "service "+name, service.Status.Conditions)
		if phase := service.Status.Phase; phase == v1alpha1.ServiceRejected || phase == v1alpha1.ServiceFailed {
			return "", failure("%s", waitingFor)
		}
		return waitingFor, nil
	})
}

// whyNot says why the condition is not True. It returns "" if it is.
func whyNot(conditionType, what string, conditions []metav1.Condition) string {
	switch c := meta.FindStatusCondition(conditions, conditionType); {
	case c == nil:
		return what + " is not " + conditionType
	case c.Status != metav1.ConditionTrue:
		return fmt.Sprintf("%s is not %s (%s): %s", what, conditionType, c.Reason, c.Message)
	}
	return ""
}

func (d *drill) bind(ctx context.Context) error {
	bindings, service := d.project.Hub.ServiceBindings(d.project.Name), d.services[0]
	// Each family has roles of its own, so the drill binds the first that the service lists.
	var role string
	if err := d.await(ctx, func(ctx context.Context) (string, error) {
		current, err := d.project.Hub.ManagedServices(d.project.Name).Get(ctx, service.Name, metav1.GetOptions{})
		if err != nil || len(current.Status.Credentials) == 0 {
			return "service " + service.Name + " lists no credentials yet", err
		}
		role = current.Status.Credentials[0].Role
		return "", nil
	}); err != nil {
		return err
	}
	created, err := bindings.Create(ctx, &v1alpha1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Name: d.name},
		Spec: v1alpha1.ServiceBindingSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID,
			Role: role, Consumer: v1alpha1.BindingConsumer{Namespace: d.consumerNamespace},
		},
	}, asPlugin)
	if err != nil {
		return err
	}
	d.binding = created.Name
	if err := d.await(ctx, func(ctx context.Context) (string, error) {
		binding, err := bindings.Get(ctx, created.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		return whyNot(v1alpha1.ConditionReady, "binding "+binding.Name, binding.Status.Conditions), nil
	}); err != nil {
		return err
	}
	if err = bindings.Delete(ctx, created.Name, *metav1.NewPreconditionDeleteOptions(string(created.UID))); err == nil {
		d.binding = ""
	}
	return err
}

// operate returns the operation as it was last seen, even if it has not succeeded.
func (d *drill) operate(ctx context.Context, kind v1alpha1.OperationType, restore *v1alpha1.RestoreRequest) (status v1alpha1.ServiceOperationStatus, err error) {
	operations, service := d.project.Hub.ServiceOperations(d.project.Name), d.services[0]
	name := d.name + "-" + strings.ToLower(string(kind))
	if _, err := operations.Create(ctx, &v1alpha1.ServiceOperation{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID,
			Type: kind, IdempotencyKey: name, Restore: restore,
		},
	}, asPlugin); err != nil {
		return status, err
	}
	err = d.await(ctx, func(ctx context.Context) (string, error) {
		operation, err := operations.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		status = operation.Status
		switch state := fmt.Sprintf("operation %s is %s (%s): %s", name, status.Phase, status.Reason, status.Message); {
		case status.Phase == v1alpha1.OperationSucceeded:
			return "", nil
		case status.Phase.Final():
			return "", failure("%s", state)
		default:
			return state, nil
		}
	})
	return status, err
}

func (d *drill) backUp(ctx context.Context) error {
	status, err := d.operate(ctx, v1alpha1.OperationBackup, nil)
	if err != nil {
		return err
	}
	return d.await(ctx, func(ctx context.Context) (string, error) {
		backup, err := d.project.Hub.ServiceBackups(d.project.Name).Get(ctx, status.Result[v1alpha1.ResultBackupName], metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		d.backup = v1alpha1.BackupReference{Name: backup.Name, UID: backup.UID}
		return whyNot(v1alpha1.ConditionRestorable, "backup "+backup.Name, backup.Status.Conditions), nil
	})
}

func (d *drill) restore(ctx context.Context) error {
	target := v1alpha1.RestoreTarget{Name: d.name + "-restored", PlanRef: v1alpha1.NameReference{Name: d.offering.Name}, Placement: d.placement()}
	status, err := d.operate(ctx, v1alpha1.OperationRestoreToNew, &v1alpha1.RestoreRequest{BackupRef: d.backup, Target: target})
	if uid := status.Result[v1alpha1.ResultTargetUID]; uid != "" {
		d.services = append(d.services, v1alpha1.Incarnation{Name: target.Name, UID: types.UID(uid)})
	}
	if err != nil {
		return err
	}
	return d.awaitReady(ctx, target.Name)
}

// deleteUnder deletes the drill's newest service under the policy. It first creates one if none is left.
func (d *drill) deleteUnder(ctx context.Context, policy v1alpha1.DeletionPolicy) error {
	if len(d.services) == 0 {
		if err := d.createService(ctx, d.name+"-"+strings.ToLower(string(policy))); err != nil {
			return err
		}
	}
	services, service := d.project.Hub.ManagedServices(d.project.Name), d.services[len(d.services)-1]
	// With the UID in both requests, neither can reach another service of that name.
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": service.UID, "annotations": map[string]string{v1alpha1.AnnotationConfirmDelete: service.Name}},
		"spec":     map[string]any{"deletionPolicy": policy},
	})
	if err != nil {
		return err
	}
	if _, err := services.Patch(ctx, service.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: jobs.FieldManager}); err != nil {
		return err
	}
	if err := services.Delete(ctx, service.Name, *metav1.NewPreconditionDeleteOptions(string(service.UID))); err != nil {
		return err
	}
	if err := d.await(ctx, func(ctx context.Context) (string, error) {
		left, err := services.Get(ctx, service.Name, metav1.GetOptions{})
		if jobs.Absent(err) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		return fmt.Sprintf("service %s is still there: %s", service.Name, readyMessage(left.Status.Conditions)), nil
	}); err != nil {
		return err
	}
	d.services = d.services[:len(d.services)-1]
	return d.checkOutcome(ctx, service, policy)
}

// checkOutcome checks the disposition, because a deleted service says nothing about its instance.
func (d *drill) checkOutcome(ctx context.Context, service v1alpha1.Incarnation, policy v1alpha1.DeletionPolicy) error {
	found, err := d.project.DispositionsOf(ctx, service.Name)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(found, func(record v1alpha1.Disposition) bool { return record.Spec.Service.UID == service.UID })
	if i < 0 {
		return failure("service %s has no disposition", service.Name)
	}
	record, want := found[i], v1alpha1.OutcomeDestroyed
	if record.Status.Held {
		d.report.Leftovers = append(d.report.Leftovers, fmt.Sprintf("The instance of %s holds a plan slot until you run, in cluster %s: kubectl delete namespace %s",
			service.Name, record.Spec.Cluster.Name, record.Spec.InstanceNamespace))
	}
	if policy == v1alpha1.DeletionRetain {
		want = v1alpha1.OutcomeRetained
	}
	if record.Status.Outcome != want {
		return failure("the outcome of %s is %s (%s), not %s", service.Name, record.Status.Outcome, record.Status.Cause, want)
	}
	if policy == v1alpha1.DeletionSnapshotAndDelete {
		return d.awaitFinalBackup(ctx, service)
	}
	return nil
}

func (d *drill) awaitFinalBackup(ctx context.Context, service v1alpha1.Incarnation) error {
	return d.await(ctx, func(ctx context.Context) (string, error) {
		backups, err := d.project.Hub.ServiceBackups(d.project.Name).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.LabelServiceUID + "=" + string(service.UID)})
		if err != nil || slices.ContainsFunc(backups.Items, func(b v1alpha1.ServiceBackup) bool {
			return b.Spec.Origin == v1alpha1.BackupFinal && b.Status.Backup.Phase == v1alpha1.BackupCompleted
		}) {
			return "", err
		}
		return "no completed final backup of " + service.Name + " is on record", nil
	})
}
