package backup

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// A busy database moves the end of its archive every few minutes. Only its newest records follow each move, so that
// the writes do not grow with the number of backups. A restore goes by the furthest that any record of the archive has reached.
const (
	followingRecords = 2
	olderRecordsLag  = 24 * time.Hour
)

// ExtendWindow moves the end of a completed backup's window to recoverableTo, which is zero if it is not known. newer counts the newer backups.
func ExtendWindow(record *v1alpha1.ServiceBackup, recoverableTo time.Time, newer int) {
	progress := &record.Status.Backup
	if progress.CompletedAt == nil {
		return
	}
	if progress.RecoveryWindow == nil {
		progress.RecoveryWindow = &v1alpha1.RecoveryWindow{Earliest: *progress.CompletedAt}
	}
	window := progress.RecoveryWindow
	switch {
	case recoverableTo.IsZero():
	case window.Latest == nil:
		window.Latest = &metav1.Time{Time: slices.MaxFunc([]time.Time{recoverableTo, window.Earliest.Time}, time.Time.Compare)}
	case recoverableTo.After(window.Latest.Time) && (newer < followingRecords || recoverableTo.Sub(window.Latest.Time) >= olderRecordsLag):
		window.Latest = &metav1.Time{Time: recoverableTo}
	}
}

// sameArchive reports whether the archive runs from the one backup to the other without a gap.
func sameArchive(a, b *v1alpha1.ServiceBackup) bool {
	return a.Status.Recovery.ArchivePath == b.Status.Recovery.ArchivePath && a.Status.Recovery.ArchiveEndedAt.Equal(b.Status.Recovery.ArchiveEndedAt)
}

// reach is the latest time that a backup can be restored to, or nil if no runner has measured its archive.
// A later backup does not extend it: a replay needs a transaction to stop at.
func reach(record *v1alpha1.ServiceBackup, all []*v1alpha1.ServiceBackup) (latest *metav1.Time) {
	for _, other := range all {
		window := other.Status.Backup.RecoveryWindow
		if window == nil || window.Latest == nil || !sameArchive(record, other) {
			continue
		}
		if latest == nil {
			latest = record.Status.Backup.CompletedAt
		}
		if window.Latest.After(window.Earliest.Time) && window.Latest.After(latest.Time) {
			latest = window.Latest
		}
	}
	return latest
}

// serviceWindow covers the usable backups that share the archive of the newest. completed has the newest first.
func serviceWindow(completed []*v1alpha1.ServiceBackup) *v1alpha1.RecoveryWindow {
	usable := slices.DeleteFunc(slices.Clone(completed), func(b *v1alpha1.ServiceBackup) bool {
		restorable := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionRestorable)
		return restorable == nil || restorable.Status != metav1.ConditionTrue && restorable.Reason != v1alpha1.ReasonArchiveBroken
	})
	for _, oldest := range slices.Backward(usable) {
		if sameArchive(oldest, usable[0]) {
			return &v1alpha1.RecoveryWindow{Earliest: *oldest.Status.Backup.CompletedAt, Latest: reach(oldest, completed)}
		}
	}
	return nil
}
