package backup

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Request is what a restore asks for. The zero value asks for the newest backup.
type Request struct {
	// Ref names a backup, and so does ID, by its ID in the archive or its name.
	Ref  v1alpha1.BackupReference
	ID   string
	Time *metav1.Time
	// Reverifies lets the newest backup be one that has failed a verification.
	Reverifies bool
	// AwaitsSource is for a caller that waits until the source is resolved, where others are refused.
	AwaitsSource bool
	// Field is the path of the request in its operation, for messages.
	Field string
}

// Named reports whether the request says which backup to use.
func (r Request) Named() bool { return r.Ref.Name != "" || r.ID != "" }

func (r Request) names(record *v1alpha1.ServiceBackup) bool {
	if r.ID != "" {
		return record.Status.Backup.ID == r.ID || record.Name == r.ID
	}
	return record.Name == r.Ref.Name && cmp.Or(r.Ref.UID, record.UID) == record.UID
}

// Point is where in an instance's history a restore goes.
type Point struct {
	Record *v1alpha1.ServiceBackup
	Source Source
	// Time is nil for the end of the backup.
	Time *metav1.Time
	// Used is the most that the data is known to have taken since the backup.
	Used resource.Quantity
	// Ahead says that Time is past the recovery window, and not in the future. A running source may yet archive it.
	Ahead bool
	// Unmeasured says that the archive may end before Time.
	Unmeasured bool
}

// Choose finds the point among the records of one instance. With a refusal, the point is the zero value unless it is Ahead.
func Choose(request Request, records []*v1alpha1.ServiceBackup, sourceOf func(*v1alpha1.ServiceBackup) Source, now time.Time) (Point, *refusal.Refusal) {
	usable, refused := candidates(request, records, sourceOf, now)
	if refused != nil {
		return Point{}, refused
	}
	point := func(record *v1alpha1.ServiceBackup, at *metav1.Time) Point {
		return Point{Record: record, Source: sourceOf(record), Time: at, Used: mostUsed(record, records)}
	}
	if request.Time == nil {
		if !request.Named() && !request.Reverifies && superseded(usable[0], records) {
			return Point{}, invalid("The service's last data is not in the archive of its newest usable backup, %s: backups were turned off, the bucket changed, "+
				"or a RestoreInPlace or a MajorUpgrade followed. To restore older data, name that backup or give a targetTime.", usable[0].Name)
		}
		return point(usable[0], nil), nil
	}

	at := request.Time.Time
	before := slices.IndexFunc(usable, func(b *v1alpha1.ServiceBackup) bool { return completion(b).Before(at) })
	refused = invalid("%s.targetTime is before the recovery window, which starts at %s.", request.Field, stamp(completion(usable[len(usable)-1])))
	var found Point
	if before >= 0 {
		found = point(usable[before], request.Time)
		found.Unmeasured = reach(found.Record, records) == nil
		if found.Ahead, refused = checkReach(found, records, request.Field, now); refused == nil {
			return found, nil
		}
	}
	// A backup's completion is known to the second, so within that second it can only be restored to its own end.
	if same := slices.IndexFunc(usable, func(b *v1alpha1.ServiceBackup) bool { return completion(b).Equal(at) }); same >= 0 {
		return point(usable[same], nil), nil
	}
	if !found.Ahead {
		found = Point{}
	}
	return found, refused
}

// superseded reports whether the service went on after the end of the backup's archive.
func superseded(record *v1alpha1.ServiceBackup, records []*v1alpha1.ServiceBackup) bool {
	return record.Status.Recovery.ArchiveEndedAt != nil || slices.ContainsFunc(records, func(other *v1alpha1.ServiceBackup) bool {
		return other.Status.Recovery.ArchivePath != record.Status.Recovery.ArchivePath && record.CreationTimestamp.Before(&other.CreationTimestamp)
	})
}

func invalid(format string, args ...any) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonRestoreSourceInvalid, format, args...)
}

// candidates returns the backups that the request may use, newest first.
func candidates(request Request, records []*v1alpha1.ServiceBackup, sourceOf func(*v1alpha1.ServiceBackup) Source, now time.Time) ([]*v1alpha1.ServiceBackup, *refusal.Refusal) {
	refused := invalid("The service has no completed backup. Check spec.serviceRef and spec.serviceUID against: kubectl get servicebackups -o yaml")
	if request.Named() {
		records = slices.DeleteFunc(slices.Clone(records), func(b *v1alpha1.ServiceBackup) bool { return !request.names(b) })
		if refused = invalid("%s names no ServiceBackup of this service. Check the names and UIDs against: kubectl get servicebackups -o yaml", request.Field); len(records) > 0 {
			refused = invalid("%s: The backup is %s.", v1alpha1.ReasonBackupNotCompleted, records[0].Status.Backup.Phase)
		}
	}
	var usable []*v1alpha1.ServiceBackup
	for _, record := range slices.Backward(NewestFirst(records)) {
		switch why := Unrestorable(record, sourceOf(record), now); {
		case why != nil && (why.Reason != v1alpha1.ReasonSourceUnresolved || !request.AwaitsSource):
			refused = invalid("%s", why.Error())
		case failedVerification(record) && !request.Named() && !request.Reverifies:
			refused = invalid("The backup %s has failed its verification, and there is no other. Name it to try it nevertheless.", record.Name)
		default:
			usable = append(usable, record)
		}
	}
	if len(usable) == 0 {
		return nil, refused
	}
	slices.Reverse(usable)
	return usable, nil
}

func checkReach(p Point, records []*v1alpha1.ServiceBackup, field string, now time.Time) (ahead bool, refused *refusal.Refusal) {
	ended, latest := p.Record.Status.Recovery.ArchiveEndedAt, reach(p.Record, records)
	if ended != nil && p.Time.After(ended.Time) {
		return false, invalid("The archive after the backup %s has a gap from %s, when backups were turned off or the bucket changed. Choose a targetTime before the gap, or one after a later backup.",
			p.Record.Name, stamp(ended.Time))
	}
	measured := latest != nil
	if !measured {
		latest = &metav1.Time{Time: now}
		if d := p.Source.Disposition; d != nil && !d.Status.Held() && d.Status.OutcomeAt != nil {
			latest = d.Status.OutcomeAt
		}
	}
	if !p.Time.After(latest.Time) {
		return false, nil
	}
	return measured && ended == nil && !p.Time.After(now), invalid(
		"%s.targetTime is after the recovery window of the backup %s, which is from %s to %s. The archive holds no later transaction; "+
			"on a running service, a Backup brings it up to date. For the newest data, use RestoreToNew with neither backupRef nor targetTime.",
		field, p.Record.Name, stamp(completion(p.Record)), stamp(latest.Time))
}

func mostUsed(record *v1alpha1.ServiceBackup, records []*v1alpha1.ServiceBackup) (most resource.Quantity) {
	for _, other := range NewestFirst(records) {
		if used := other.Status.Recovery.UsedStorage; used != nil && sameArchive(record, other) && !completion(other).Before(completion(record)) && used.Cmp(most) > 0 {
			most = *used
		}
	}
	return most
}
