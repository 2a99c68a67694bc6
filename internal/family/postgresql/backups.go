package postgresql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The operator takes one backup at a time, so a scheduled one that hangs is removed after this long.
const (
	startTimeout  = time.Hour
	finishTimeout = 24 * time.Hour
)

func (a *adapter) Backups(ctx context.Context, instance protocol.Instance) ([]protocol.PublishedBackup, error) {
	all, err := a.listBackups(ctx, instance)
	if err != nil {
		return nil, err
	}
	primary, err := a.confirmArchived(ctx, instance, all...)
	published := make([]protocol.PublishedBackup, len(all))
	for i, b := range all {
		published[i] = protocol.PublishedBackup{
			Key: keyOf(b, instance), Phase: b.phaseGiven(primary), ID: b.Status.BackupID,
			StartedAt: cmp.Or(b.Status.StartedAt, b.CreationTimestamp).Time, CompletedAt: b.Status.StoppedAt.Time,
		}
	}
	return published, err
}

func (a *adapter) FinalBackup(ctx context.Context, instance protocol.Instance, sequence int64) (string, error) {
	client, desired := a.client.Resource(backups).Namespace(instance.Namespace), renderSingleBackup(instance, protocol.FinalBackup(sequence))
	b, err := decode[backup](client.Get(ctx, desired.Name, metav1.GetOptions{}))
	if apierrors.IsNotFound(err) {
		var c *cluster
		if c, err = a.cluster(ctx, instance); err != nil {
			return "", err
		}
		if !c.archives() {
			return "", &family.Problem{Reason: protocol.ReasonFinalBackupUnavailable, Detail: "the cluster has no object store"}
		}
		b, err = create(ctx, client, desired.of(c))
		err = family.WriteProblem(err)
	}
	if err != nil {
		return "", err
	}
	primary, err := a.confirmArchived(ctx, instance, b)
	switch phase := b.phaseGiven(primary); {
	case err != nil:
		return "", err
	case phase == protocol.BackupCompleted && b.Status.BackupID != "":
		return b.Status.BackupID, nil
	case phase == protocol.BackupFailed:
		return "", &family.Problem{Reason: protocol.ReasonFinalBackupFailed, Detail: b.Status.Error}
	default:
		return "", &family.Problem{Reason: protocol.ReasonFinalBackupRunning, Detail: b.Status.Error}
	}
}

// confirmArchived asks the primary if any of the backups awaits its archive, and marks those that no longer do.
func (a *adapter) confirmArchived(ctx context.Context, instance protocol.Instance, all ...*backup) (sample, error) {
	if !slices.ContainsFunc(all, (*backup).awaitsArchive) {
		return sample{}, nil
	}
	primary, err := a.samplePrimary(ctx, instance)
	// One mark at a time, since each may have to wait for a webhook that is down.
	if i := slices.IndexFunc(all, func(b *backup) bool { return b.awaitsArchive() && b.phaseGiven(primary) == protocol.BackupCompleted }); i >= 0 {
		a.markArchived(ctx, all[i])
	}
	return primary, err
}

// samplePrimary returns the zero sample if there is no primary, or if it does not answer.
func (a *adapter) samplePrimary(ctx context.Context, instance protocol.Instance) (sample, error) {
	pods, err := a.kube.CoreV1().Pods(instance.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: labels.Set{clusterLabel: instance.EngineName(), roleLabel: "primary"}.String()})
	if err != nil || len(pods.Items) != 1 || metricsAddress(&pods.Items[0]) == "" {
		return sample{}, err
	}
	primary, _ := scrape(ctx, a.monitor.client, metricsAddress(&pods.Items[0])) // Observe reports the failure.
	return primary, nil
}

// listBackups returns the newest first. A snapshot of volumes is not in the archive, and is left out.
func (a *adapter) listBackups(ctx context.Context, instance protocol.Instance) ([]*backup, error) {
	list, err := a.client.Resource(backups).Namespace(instance.Namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil // the operator's kinds are not installed
	} else if err != nil {
		return nil, err
	}
	var own []*backup
	for i := range list.Items {
		if b, err := decode[backup](&list.Items[i], nil); err == nil && b.Spec.Cluster.Name == instance.EngineName() && b.Spec.Method != "volumeSnapshot" {
			own = append(own, b)
		}
	}
	slices.SortFunc(own, func(a, b *backup) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return own, nil
}

func keyOf(b *backup, instance protocol.Instance) protocol.BackupKey {
	if suffix, ok := strings.CutPrefix(b.Name, instance.EngineName()+"-"); ok && protocol.BackupKey(suffix).Valid() {
		return protocol.BackupKey(suffix)
	}
	return protocol.OtherBackup(b.UID)
}

func (b *backup) phase() protocol.BackupPhase {
	switch b.Status.Phase {
	case "completed":
		return protocol.BackupCompleted
	case "failed", "invalid backup definition":
		return protocol.BackupFailed
	case "started", "running", "finalizing":
		return protocol.BackupRunning
	default:
		return protocol.BackupPending
	}
}

// applyBackups keeps the schedule, starts the backups that are due, and clears away those that would hold them up.
// before is the workload as it was before the desired Cluster was applied.
func (a *adapter) applyBackups(ctx context.Context, instruction protocol.Instruction, desired *cluster, before workload) error {
	instance := instruction.Instance
	found, err := a.readArchive(ctx, instance)
	if err != nil {
		return err
	}
	for _, b := range found.backups {
		if abandoned(b, keyOf(b, instance), instruction.BackupRequests, time.Now()) {
			if err := a.deleteBackup(ctx, b); err != nil {
				return err
			}
		}
	}
	unbroken, err := a.applySchedule(ctx, found, instruction.Backup, desired, before)
	if err != nil {
		return err
	}
	for _, operation := range instruction.BackupRequests {
		wanted := renderSingleBackup(instance, protocol.ManualBackup(operation)).of(desired)
		if !slices.ContainsFunc(found.backups, func(b *backup) bool { return b.Name == wanted.Name }) {
			if _, err := create(ctx, a.client.Resource(backups).Namespace(instance.Namespace), wanted); err != nil {
				return family.WriteProblem(err)
			}
		}
	}
	if !unbroken || before.cluster == nil || before.upgrading() || desired.hibernated() {
		return nil
	}
	return a.applyBaseBackup(ctx, found, before)
}

func (a *adapter) deleteBackup(ctx context.Context, b *backup) error {
	return apiresult.IgnoreNotFound(a.client.Resource(backups).Namespace(b.Namespace).Delete(ctx, b.Name, *metav1.NewRVDeletionPrecondition(b.ResourceVersion)))
}

// abandoned is never true of a finished backup, or of one that somebody else started.
func abandoned(b *backup, key protocol.BackupKey, requests []types.UID, now time.Time) bool {
	phase, age := b.phase(), now.Sub(b.CreationTimestamp.Time)
	switch {
	case phase == protocol.BackupCompleted || phase == protocol.BackupFailed:
		return false
	case key.Origin() == protocol.OriginManual:
		return !slices.ContainsFunc(requests, func(operation types.UID) bool { return protocol.ManualBackup(operation) == key })
	case key.Origin() == protocol.OriginScheduled:
		return age > finishTimeout || (phase == protocol.BackupPending && age > startTimeout)
	default:
		return false
	}
}

// markKeys annotates the Cluster with the version of the bucket's keys. A running instance reads new keys only when its Cluster changes.
func (a *adapter) markKeys(ctx context.Context, c *cluster) error {
	if !c.archives() {
		return nil
	}
	keys, err := a.kube.CoreV1().Secrets(c.Namespace).Get(ctx, family.BackupKeysSecret, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read the backup keys: %w", err)
	}
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, "services.kube-dc.com/backup-keys-version", keys.ResourceVersion)
	return nil
}

func (a *adapter) applyPluginStores(ctx context.Context, instruction protocol.Instruction) error {
	for _, store := range renderPluginStores(instruction) {
		err := a.apply(ctx, objectStores, store)
		if problem, ok := errors.AsType[*family.Problem](err); ok && problem.Reason == protocol.ReasonOperatorMissing {
			problem.Reason = protocol.ReasonBackupPluginMissing
		}
		if err != nil {
			return err
		}
	}
	return nil
}
