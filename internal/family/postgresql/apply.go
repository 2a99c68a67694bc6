package postgresql

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// Apply reads the Cluster again when a conditional write finds it changed, as the operator's status writes often make it.
func (a *adapter) Apply(ctx context.Context, instruction protocol.Instruction, mayCreate bool) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error { return a.applyOnce(ctx, instruction, mayCreate) })
}

func (a *adapter) applyOnce(ctx context.Context, instruction protocol.Instruction, mayCreate bool) error {
	existing, err := a.cluster(ctx, instruction.Instance)
	if mayCreate && errors.Is(err, errEngineMissing) {
		_, err = a.applyRevision(ctx, instruction, workload{})
		return err
	} else if err != nil {
		return err
	}
	if existing.replacements() > instruction.Replacements {
		return &family.Problem{Reason: protocol.ReasonEngineChanged, Detail: "the revision would make the engine write to the archive of the one that it replaced"}
	}
	if err := existing.checkMajor(instruction); err != nil {
		return err
	}
	before, err := a.readWorkload(ctx, existing)
	if err != nil {
		return err
	}
	// A failover must not wait behind settings that the cluster refuses.
	if err := a.promote(ctx, before, instruction.Promote); err != nil {
		return err
	}
	if err := a.restart(ctx, existing, instruction.Restart); err != nil {
		return err
	}
	applied, err := a.applyRevision(ctx, instruction, before)
	if err != nil || instruction.Upgrade == nil {
		return err
	}
	return a.advanceUpgrade(ctx, instruction, before, applied)
}

// applyRevision leaves an upgrade at the stage that it has, and returns the stored Cluster. before has no Cluster for a new engine.
func (a *adapter) applyRevision(ctx context.Context, instruction protocol.Instruction, before workload) (*cluster, error) {
	stage := before.stageOf(instruction.Upgrade)
	desired, err := a.desiredCluster(ctx, instruction, stage, before)
	if err != nil {
		return nil, err
	}
	if before.cluster != nil {
		if err := a.prepareChange(ctx, instruction, desired, before.cluster); err != nil {
			return nil, err
		}
	}
	applied, err := a.applyCluster(ctx, desired)
	if err != nil {
		return nil, err
	}
	if err := a.applyBackups(ctx, atStage(instruction, stage), desired, before); err != nil || before.cluster == nil || before.upgrading() {
		return applied, err
	}
	return applied, errors.Join(a.applyExtensions(ctx, instruction.Instance, desired, before), a.unblock(ctx, before, desired))
}

// desiredCluster renders the Cluster for a stage of the revision's upgrade, if it has one, and writes what that Cluster refers to.
func (a *adapter) desiredCluster(ctx context.Context, instruction protocol.Instruction, stage protocol.UpgradeStage, before workload) (*cluster, error) {
	staged := atStage(instruction, stage)
	desired, err := renderCluster(staged, before.cluster)
	if err != nil {
		return nil, err
	}
	markStage(desired, instruction.Upgrade, stage)
	holdRestarts(desired, before, instruction.Maintenance, time.Now())
	return desired, a.applyDependencies(ctx, staged, desired)
}

// prepareChange makes the writes that must come before that of the desired Cluster.
func (a *adapter) prepareChange(ctx context.Context, instruction protocol.Instruction, desired, existing *cluster) error {
	if instruction.Upgrade != nil {
		// Two runners overlap in a rollout, and the slower one must not put an earlier stage back.
		desired.ResourceVersion = existing.ResourceVersion
	}
	if len(existing.extensions()) > 0 && len(desired.extensions()) == 0 {
		if err := a.removeDatabase(ctx, instruction.Instance); err != nil {
			return err
		}
	}
	if existing.Spec.ImageName == desired.Spec.ImageName {
		return nil
	}
	// The operator refuses an update that changes both the image and a setting.
	settingsOnly := *desired
	settingsOnly.Spec.ImageName = existing.Spec.ImageName
	applied, err := a.applyCluster(ctx, &settingsOnly)
	if err == nil && desired.ResourceVersion != "" {
		desired.ResourceVersion = applied.ResourceVersion
	}
	return err
}

// holdRestarts keeps a new release of the operator, or of its backup plugin, from replacing the pods outside
// the maintenance window. It holds nothing while they have a change of the service's own to take on.
func holdRestarts(desired *cluster, before workload, window *protocol.Window, now time.Time) {
	if window != nil && window.Opens(now).After(now) && !before.lagsBehind(desired) {
		metav1.SetMetaDataAnnotation(&desired.ObjectMeta, "cnpg.io/reconcilePodSpec", "disabled")
	}
}

// applyDependencies writes what the Cluster refers to.
func (a *adapter) applyDependencies(ctx context.Context, instruction protocol.Instruction, desired *cluster) error {
	if err := a.applyPasswords(ctx, instruction, desired); err != nil {
		return err
	}
	secret := applycorev1.Secret(querySecret, desired.Namespace).WithLabels(desired.Labels).WithLabels(map[string]string{reloadLabel: "true"}).
		WithData(map[string][]byte{queryKey: []byte(queries)})
	if _, err := a.kube.CoreV1().Secrets(desired.Namespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: family.FieldManager, Force: true}); err != nil {
		return fmt.Errorf("write the monitoring query: %w", err)
	}
	if err := a.applyPluginStores(ctx, instruction); err != nil {
		return err
	}
	return a.markKeys(ctx, desired)
}
