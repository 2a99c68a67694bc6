package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/internal/sandbox/crds"
	"github.com/servicehub/servicehub/internal/sandbox/kube"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	services "github.com/servicehub/servicehub/pkg/generated/clientset/versioned/typed/services/v1alpha1"
	"github.com/servicehub/servicehub/test/chaos/history"
)

// This file has the requests that change a placed service.

const nextMajorImage = "ghcr.io/cloudnative-pg/postgresql:18.7-system-trixie"

// anyStarted returns a service that has had an engine.
func (t *tenant) anyStarted(ctx context.Context) (*v1alpha1.ManagedService, error) {
	list, err := t.route().ManagedServices(t.project).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	started := slices.DeleteFunc(list.Items, func(s v1alpha1.ManagedService) bool { return s.Status.EngineDetails[v1alpha1.DetailEngineUID] == "" })
	if len(started) == 0 {
		return nil, errNothingToDo
	}
	return new(pick(t.dice, started...)), nil
}

func (t *tenant) anyCPU() *resource.Quantity {
	return resource.NewQuantity(pick[int64](t.dice, 1, 2, 4), resource.DecimalSI)
}

func (t *tenant) anyStorage() *resource.Quantity {
	return resource.NewQuantity(pick[int64](t.dice, 25, 30, 45)<<30, resource.BinarySI)
}

func (t *tenant) editSize(ctx context.Context) error {
	service, err := t.anyStarted(ctx)
	if err != nil {
		return err
	}
	patch := pick(t.dice,
		fmt.Sprintf(`{"spec":{"compute":{"cpu":%q}}}`, t.anyCPU()),
		fmt.Sprintf(`{"spec":{"storage":{"size":%q}}}`, t.anyStorage()),
		fmt.Sprintf(`{"spec":{"topology":{"instances":%d}}}`, 2+t.dice.IntN(2)))
	if service, err = t.route().ManagedServices(t.project).Patch(ctx, service.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}); err == nil {
		t.history.Acknowledged(service)
	}
	return err
}

func (t *tenant) operate(ctx context.Context) error {
	service, err := t.anyStarted(ctx)
	if err != nil {
		return err
	}
	type parameters = v1alpha1.OperationParameters
	engine := types.UID(service.Status.EngineDetails[v1alpha1.DetailEngineUID])
	choices := []v1alpha1.ServiceOperationSpec{
		{Type: v1alpha1.OperationBackup},
		{Type: v1alpha1.OperationVerifyBackup},
		{Type: v1alpha1.OperationRestoreToNew, Restore: &v1alpha1.RestoreRequest{Target: v1alpha1.RestoreTarget{Name: t.anyName()}}},
		{Type: v1alpha1.OperationRestoreInPlace, Parameters: &parameters{EngineUID: engine, AcknowledgeDataLoss: true}},
		{Type: v1alpha1.OperationExpandStorage, Parameters: &parameters{Size: t.anyStorage()}},
		{Type: v1alpha1.OperationResize, Parameters: &parameters{CPU: t.anyCPU()}},
		{Type: v1alpha1.OperationRotateCredentials, Parameters: &parameters{Role: "owner"}},
		{Type: v1alpha1.OperationMajorUpgrade, Parameters: &parameters{ImageName: nextMajorImage}},
		{Type: v1alpha1.OperationRestart},
		{Type: v1alpha1.OperationHibernate},
	}
	if service.Spec.PlanRef.Name == haPlan {
		choices = append(choices, slices.Repeat([]v1alpha1.ServiceOperationSpec{
			{Type: v1alpha1.OperationScale, Parameters: &parameters{Instances: new(2 + t.dice.Int32N(2))}},
			{Type: v1alpha1.OperationSwitchover},
			{Type: v1alpha1.OperationFailover},
		}, 2)...)
	}
	spec := pick(t.dice, choices...)
	if service.Status.Phase == v1alpha1.ServiceHibernated && !t.dice.oneIn(4) {
		spec = v1alpha1.ServiceOperationSpec{Type: v1alpha1.OperationResume}
	}
	if spec.Type == v1alpha1.OperationRestoreInPlace {
		if spec.Parameters.BackupID, err = t.anyBackup(ctx, service); err != nil {
			return err
		}
		t.history.Allow(history.Replacement, engine)
	}
	name := fmt.Sprintf("operation-%08x", t.dice.Uint32())
	spec.ServiceRef.Name, spec.ServiceUID, spec.IdempotencyKey = service.Name, service.UID, name
	operation, err := t.route().ServiceOperations(t.project).Create(ctx, &v1alpha1.ServiceOperation{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	if err == nil {
		t.history.Acknowledged(operation)
	}
	return err
}

func (t *tenant) anyBackup(ctx context.Context, service *v1alpha1.ManagedService) (string, error) {
	list, err := t.route().ServiceBackups(t.project).List(ctx, metav1.ListOptions{FieldSelector: "spec.serviceRef.name=" + service.Name})
	if err != nil {
		return "", err
	}
	own := slices.DeleteFunc(list.Items, func(b v1alpha1.ServiceBackup) bool { return b.Spec.ServiceUID != service.UID })
	if len(own) == 0 {
		return "", errNothingToDo
	}
	return pick(t.dice, own...).Name, nil
}

func (t *tenant) approve(ctx context.Context) error {
	return t.annotateOperation(ctx, t.hub, v1alpha1.OperationAwaitingApproval, v1alpha1.AnnotationApproved)
}

func (t *tenant) cancel(ctx context.Context) error {
	return t.annotateOperation(ctx, t.route(), pick(t.dice, v1alpha1.OperationPending, v1alpha1.OperationRunning), v1alpha1.AnnotationCancel)
}

func (t *tenant) annotateOperation(ctx context.Context, client services.ServicesV1alpha1Interface, phase v1alpha1.OperationPhase, annotation string) error {
	list, err := client.ServiceOperations(t.project).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=" + string(phase)})
	if err != nil || len(list.Items) == 0 {
		return errors.Join(err, errNothingToDo)
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, annotation)
	operation, err := client.ServiceOperations(t.project).Patch(ctx, pick(t.dice, list.Items...).Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err == nil {
		t.history.Acknowledged(operation)
	}
	return err
}

// deleteDatabase deletes an engine inside the cluster. It takes one whose instruction says that the hub has seen it:
// before that, a runner that has also lost its record cannot know that there ever was an engine.
func (t *tenant) deleteDatabase(ctx context.Context) error {
	service, err := t.anyStarted(ctx)
	if err != nil {
		return err
	}
	message, err := t.inside.CoreV1().ConfigMaps(protocol.Namespace).Get(ctx, protocol.Ref{Kind: protocol.KindInstruction, Instance: service.UID}.Name(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	signed, err := protocol.Verify(message.Data[protocol.PayloadKey], t.keys)
	if err != nil || !signed.Instruction.Provisioned {
		return errors.Join(err, errNothingToDo)
	}
	inside, err := kube.NewClient(t.cluster.Config())
	if err != nil {
		return err
	}
	instance, engine := signed.Instruction.Instance, service.Status.EngineDetails[v1alpha1.DetailEngineUID]
	t.history.Allow(history.EngineDeletion, types.UID(engine))
	return inside.In(crds.PostgresCluster, instance.Namespace).Delete(ctx, instance.EngineName(), *metav1.NewPreconditionDeleteOptions(engine))
}
