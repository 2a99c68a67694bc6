package console

import (
	"context"
	"strconv"
	"time"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// inputTime is how a browser writes the value of a timeField. It leaves the seconds out if they are zero.
	inputTime = "2006-01-02T15:04:05"
	// mostBackupOptions bounds the list of backups to choose from.
	mostBackupOptions = 200
)

// The ways to say what a restore ends with.
const newestPoint, timePoint, backupPoint = "newest", "time", "backup"

type pointFields struct {
	point, time, backup *field
}

// offersMoments is true for a plan that is not known. The dry run then has the last word.
func offersMoments(offering *v1alpha1.ServiceOffering) bool {
	return offering == nil || offering.Spec.Backup.PITR
}

// addPoint asks for the data to restore. The source is empty if it has been deleted.
// A link can choose a backup by its name, or a moment as seconds since 1970.
func addPoint(f *form, source subject, backups []v1alpha1.ServiceBackup, allowNewest bool) pointFields {
	point := field{Kind: cardsField, Name: "point", Label: "Restore", Initial: timePoint, Options: []option{
		{Value: timePoint, Label: "A moment", Text: "Any second in the recovery window."},
		{Value: backupPoint, Label: "A backup", Text: "The data as of the end of that backup."},
	}}
	if !offersMoments(source.offering) {
		point.Initial, point.Options = backupPoint, point.Options[1:]
	} else if allowNewest {
		point.Initial, point.Options = newestPoint, append([]option{{Value: newestPoint, Label: "The newest data", Text: "All that has reached the archive."}}, point.Options...)
	}
	at := field{Kind: timeField, Name: "time", Label: "Moment, in UTC", Required: true}
	var window *timeline
	if source.Service != nil {
		window = newTimeline(source.Service, backups, time.Now())
	}
	if window != nil && window.Measured {
		at.Initial = window.To.UTC().Format(inputTime)
	}
	if moment, err := strconv.ParseInt(f.sent.Get("moment"), 10, 64); err == nil && !f.posted {
		point.Initial, at.Initial = timePoint, time.Unix(moment, 0).UTC().Format(inputTime)
	} else if f.sent.Has("backup") && !f.posted {
		point.Initial = backupPoint
	}

	fields, g := pointFields{time: &field{}, backup: &field{}}, f.group("")
	switch fields.point = g.add(point); fields.point.Value {
	case timePoint:
		fields.time, g.Timeline = g.add(at), window
	case backupPoint:
		choice := field{Kind: selectField, Name: "backup", Label: "Backup"}
		for i, b := range backups {
			if canRestore(b) && (i < mostBackupOptions || b.Name == f.sent.Get("backup")) {
				choice.Options = append(choice.Options, option{Value: b.Name, Label: utc(jobs.BackupTime(b)) + " (" + string(b.Spec.Origin) + ")"})
			}
		}
		if len(choice.Options) > 0 {
			choice.Initial = choice.Options[0].Value
		}
		fields.backup = g.add(choice)
	}
	return fields
}

func (p pointFields) parse() (point jobs.RestorePoint, err error) {
	switch p.point.Value {
	case timePoint:
		if point.Time, err = jobs.ParseTime(p.time.Value+"Z", time.Now()); err != nil {
			return point, jobs.BadInput("time", "must be a date and a time")
		}
	case backupPoint:
		if point.Backup = p.backup.Value; point.Backup == "" {
			return point, jobs.BadInput("point", "needs a backup, and none can be restored")
		}
	case newestPoint:
	default:
		return point, jobs.BadInput("point", "needs a choice")
	}
	return point, nil
}

// restoreForm also serves a database that has been deleted.
func restoreForm(ctx context.Context, v *visit, f *form) error {
	var source subject
	var err error
	if source.Service, err = v.project.FindService(ctx, v.name); err == nil && source.Service != nil {
		source.offering, err = v.Offering(ctx, source.Spec.PlanRef.Name)
	}
	if err != nil {
		return err
	}
	backups, err := v.project.Backups(ctx, v.name)
	if err != nil {
		return err
	}
	clusters, err := v.clusterOptions(ctx)
	if err != nil {
		return err
	}
	if f.Back, f.section = v.projectURL("databases", v.name), "databases"; source.Service != nil {
		f.Identity = string(source.UID)
	}
	startOperation(f, "Restore "+v.name+" to a new database", "Restore")
	f.Intro = "Once the new database runs, its page offers to move your applications to it."
	point, g := addPoint(f, source, backups, true), f.group("New database")
	target := g.add(field{Kind: textField, Name: "into", Label: "Name", Required: true, Initial: jobs.DefaultTarget(v.name, source.Service != nil)})
	clusters[0].Label = "As the original"
	cluster := g.add(field{Kind: selectField, Name: "on", Label: "Cluster", Options: clusters})
	sizes := f.group("Another size than the original's")
	size := addSize(sizes, nil, nil)
	sizes.Folded = true
	f.workOut = func(ctx context.Context) (*jobs.Job, error) {
		at, err := point.parse()
		if err != nil {
			return nil, err
		}
		job, err := v.project.Restore(ctx, jobs.RestoreRequest{Source: v.name, RestorePoint: at, Target: target.Value, Cluster: cluster.Value, Size: size.typed()})
		if err != nil {
			return nil, err
		}
		return &job.Job, nil
	}
	return nil
}

func restoreInPlaceForm(ctx context.Context, v *visit, f *form) error {
	service, err := v.readSubject(ctx)
	if err != nil {
		return err
	}
	backups, err := v.project.Backups(ctx, v.name)
	if err != nil {
		return err
	}
	f.Back, f.section, f.Danger = v.projectURL("databases", v.name), "databases", true
	// The engine's UID changes with each restore in place, so a form that was opened before one cannot undo it.
	f.Identity = string(service.UID) + "/" + service.Status.EngineDetails[v1alpha1.DetailEngineUID]
	startOperation(f, "Restore "+v.name+" in place", "Replace the data")
	point := addPoint(f, service, backups, false)
	f.workOut = func(context.Context) (*jobs.Job, error) {
		if service.Spec.DeletionProtection {
			return nil, &Notice{Text: "This database has deletion protection.", Fix: "Turn that off in its settings first."}
		}
		at, err := point.parse()
		if err != nil {
			return nil, err
		}
		return v.project.RestoreInPlace(service.Service, at, false)
	}
	return nil
}
