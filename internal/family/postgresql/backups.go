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
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// The operator takes one backup at a time, so a scheduled one that hangs is removed after this long.
const (
	startTimeout  = time.Hour
	finishTimeout = 24 * time.Hour
)

func (a *adapter) Backups(ctx context.Context, instance protocol.Instance) ([]protocol.PublishedBackup, error) {
	all, err := a.listBackups(ctx, instance)
	published := make([]protocol.PublishedBackup, len(all))
	for i, b := range all {
		published[i] = protocol.PublishedBackup{
			Key: keyOf(b, instance), Phase: b.phase(), ID: b.Status.BackupID,
			StartedAt: cmp.Or(b.Status.StartedAt, b.CreationTimestamp).Time, CompletedAt: b.Status.StoppedAt.Time,
		}
	}
	return published, err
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

// applyBackups starts the backups that operations ask for, and clears away those that would hold them up.
func (a *adapter) applyBackups(ctx context.Context, instruction protocol.Instruction, c *cluster) error {
	instance := instruction.Instance
	client := a.client.Resource(backups).Namespace(instance.Namespace)
	existing, err := a.listBackups(ctx, instance)
	if err != nil {
		return err
	}
	for _, b := range existing {
		if abandoned(b, keyOf(b, instance), instruction.BackupRequests, time.Now()) {
			if err := client.Delete(ctx, b.Name, *metav1.NewRVDeletionPrecondition(b.ResourceVersion)); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	for _, operation := range instruction.BackupRequests {
		wanted := renderSingleBackup(instance, protocol.ManualBackup(operation)).of(c)
		if !slices.ContainsFunc(existing, func(b *backup) bool { return b.Name == wanted.Name }) {
			if _, err := create(ctx, client, wanted); err != nil {
				return family.WriteProblem(err)
			}
		}
	}
	return nil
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
	keys, err := a.core.Secrets(c.Namespace).Get(ctx, family.BackupKeysSecret, metav1.GetOptions{})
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
