package postgresql

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/program/apiresult"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	// brokenAtAnnotation is on the schedule, and repeats protocol.Backup.BrokenAt.
	brokenAtAnnotation = "services.kube-dc.com/archive-broken-at"
	// archivedAnnotation is on a completed Backup once the primary has said that its WAL is archived.
	archivedAnnotation = "services.kube-dc.com/wal-archived"
	// The wait before a base backup is tried again doubles from firstBaseRetry, with each of the failed attempts that are kept.
	firstBaseRetry = 5 * time.Second
	keptAttempts   = 7
)

// archive is an engine's backups. Archived WAL is of use only after a base backup, and only without a gap.
// The schedule is made anew after each break, so its creation time says since when there has been none.
type archive struct {
	instance protocol.Instance
	// schedule is nil if there is none.
	schedule *backup
	// backups has the newest first.
	backups []*backup
}

func (a *adapter) readArchive(ctx context.Context, instance protocol.Instance) (found archive, err error) {
	found.instance = instance
	found.schedule, err = decode[backup](a.client.Resource(scheduledBackups).Namespace(instance.Namespace).Get(ctx, instance.EngineName(), metav1.GetOptions{}))
	if err == nil || apierrors.IsNotFound(err) {
		found.backups, err = a.listBackups(ctx, instance)
	}
	return found, err
}

// sinceBreak returns the backups that the archive has had no break after.
func (a archive) sinceBreak() []*backup {
	return slices.DeleteFunc(slices.Clone(a.backups), func(b *backup) bool {
		if a.schedule == nil {
			return false
		}
		// Creation times are whole seconds, and the key tells the earlier of two base backups in one.
		key := keyOf(b, a.instance)
		return b.CreationTimestamp.Before(&a.schedule.CreationTimestamp) || key.IsBase() && !key.IsBaseOf(a.schedule.UID)
	})
}

// baseBackupDue reports whether to start a base backup now. It also returns the failed attempts that are no longer kept.
func (a archive) baseBackupDue(now time.Time) (due bool, surplus []*backup) {
	var failed []*backup
	for _, b := range a.sinceBreak() {
		switch base := keyOf(b, a.instance).IsBase(); {
		case b.phase() == protocol.BackupCompleted, base && b.phase() != protocol.BackupFailed:
			return false, nil
		case base:
			failed = append(failed, b)
		}
	}
	if len(failed) == 0 {
		return true, nil
	}
	kept := min(len(failed), keptAttempts)
	return now.Sub(failed[0].CreationTimestamp.Time) >= firstBaseRetry<<kept, failed[kept:]
}

// applySchedule returns whether the schedule was there already, and has stayed.
func (a *adapter) applySchedule(ctx context.Context, found archive, settings *protocol.Backup, c *cluster, before workload) (unbroken bool, err error) {
	var wanted *backup
	if settings != nil && settings.Schedule != "" {
		wanted = renderSchedule(found.instance, *settings).of(c)
		wanted.Spec.Suspend = suspendsSchedule(found.schedule, c, before)
	}
	unbroken = found.schedule != nil && wanted != nil && found.schedule.Annotations[brokenAtAnnotation] == wanted.Annotations[brokenAtAnnotation]
	if found.schedule != nil && !unbroken {
		if err := a.deleteSchedule(ctx, found.instance); err != nil {
			return false, err
		}
	}
	if wanted == nil {
		return false, nil
	}
	return unbroken, a.apply(ctx, scheduledBackups, wanted)
}

func (a *adapter) deleteSchedule(ctx context.Context, instance protocol.Instance) error {
	err := a.client.Resource(scheduledBackups).Namespace(instance.Namespace).Delete(ctx, instance.EngineName(), metav1.DeleteOptions{})
	return family.WriteProblem(apiresult.IgnoreNotFound(err))
}

// forgetBackups deletes the schedule and the Backups of an archive that has ended. Their data stays in the bucket.
func (a *adapter) forgetBackups(ctx context.Context, instance protocol.Instance) error {
	if err := a.deleteSchedule(ctx, instance); err != nil {
		return err
	}
	all, err := a.listBackups(ctx, instance)
	for _, b := range all {
		err = errors.Join(err, a.deleteBackup(ctx, b))
	}
	return err
}

// applyBaseBackup waits until the Cluster archives, or the backup would lack its first WAL.
func (a *adapter) applyBaseBackup(ctx context.Context, found archive, w workload) error {
	if !w.archives() || w.condition("ContinuousArchiving").Status != metav1.ConditionTrue || w.primary() == nil {
		return nil
	}
	due, surplus := found.baseBackupDue(time.Now())
	for _, b := range surplus {
		if err := a.deleteBackup(ctx, b); err != nil {
			return err
		}
	}
	if !due {
		return nil
	}
	wanted := renderSingleBackup(found.instance, protocol.BaseBackup(found.schedule.UID, time.Now())).of(w.cluster)
	_, err := create(ctx, a.client.Resource(backups).Namespace(w.Namespace), wanted)
	return family.WriteProblem(err)
}

// segment numbers a WAL file, whatever its timeline. It has the same value as in the query.
type segment int64

func segmentOf(file string) segment {
	if len(file) != 24 {
		return 0
	}
	number, _ := strconv.ParseInt(file[8:16]+file[18:], 16, 64)
	return segment(number)
}

// awaitsArchive is true until the backup's last WAL segment is known to be archived. The operator
// calls a backup completed without waiting for that, though it cannot be restored before.
func (b *backup) awaitsArchive() bool {
	return b.phase() == protocol.BackupCompleted && !metav1.HasAnnotation(b.ObjectMeta, archivedAnnotation)
}

// phaseGiven takes a sample of the primary that is newer than the Backup. A primary that has not run the query confirms nothing.
func (b *backup) phaseGiven(primary sample) protocol.BackupPhase {
	archived := primary.queried && !primary.standby && (primary.oldestUnarchived == 0 || primary.oldestUnarchived > segmentOf(b.Status.EndWAL))
	if b.awaitsArchive() && !archived {
		return protocol.BackupRunning
	}
	return b.phase()
}

// markArchived keeps the primary's answer, so that the backup stays completed while the primary is down.
// A failure loses nothing: the primary is asked again.
func (a *adapter) markArchived(ctx context.Context, b *backup) {
	patch := `{"metadata": {"uid": "` + string(b.UID) + `", "annotations": {"` + archivedAnnotation + `": "true"}}}`
	_, err := a.client.Resource(backups).Namespace(b.Namespace).Patch(ctx, b.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: family.FieldManager})
	if apiresult.IgnoreNotFound(err) != nil {
		klog.ErrorS(err, "Cannot mark a backup as archived", "namespace", b.Namespace, "name", b.Name)
	}
}
