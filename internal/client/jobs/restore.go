package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// RestorePoint is the data that a restore ends with. With neither field, that is all that has been archived.
type RestorePoint struct {
	// Backup is the name of a ServiceBackup.
	Backup string
	Time   *metav1.Time
}

func (r RestorePoint) String() string {
	switch {
	case r.Time != nil:
		return "as of " + r.Time.UTC().Format(time.DateTime) + " UTC"
	case r.Backup != "":
		return "as of backup " + r.Backup
	default:
		return "as of the end of its archive"
	}
}

// ParseTime takes a time with its zone, or a duration before now. A time without a zone is refused,
// because a wrong guess would restore hours too much or too little.
func ParseTime(text string, now time.Time) (*metav1.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	if ago, err := time.ParseDuration(strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(text, "-"), "ago"))); err == nil && ago > 0 {
		return &metav1.Time{Time: now.Add(-ago).UTC().Truncate(time.Second)}, nil
	}
	// PostgreSQL prints times with a space, and with the zone in hours.
	normal := strings.Replace(strings.Replace(strings.ToUpper(text), " UTC", "Z", 1), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z07"} {
		if at, err := time.Parse(layout, normal); err == nil {
			return &metav1.Time{Time: at.UTC().Truncate(time.Second)}, nil
		}
	}
	return nil, BadInput("time", "must be a time with its zone, such as 2026-03-02T09:30:00Z, or a duration before now, such as 15m; not %q", text)
}

// RestoreRequest asks for a new service with the data of another, which may be gone.
type RestoreRequest struct {
	Source string
	RestorePoint
	// Target defaults to the source's name if that is free, and otherwise to that name with -restored.
	Target string
	// Plan, Cluster and Size default to the source's.
	Plan, Cluster string
	Size
	// MoveBindings points the source's bindings at the target, once that has its data.
	MoveBindings bool
}

// RestoreJob is the job of a RestoreRequest.
type RestoreJob struct {
	Job
	Target string
}

// Restore works out a RestoreToNew.
func (p Project) Restore(ctx context.Context, r RestoreRequest) (*RestoreJob, error) {
	source, err := p.FindService(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	sourceUID, err := p.sourceUID(ctx, r, source)
	if err != nil {
		return nil, err
	}
	if r.Target = strings.TrimSpace(r.Target); r.Target == "" {
		r.Target = DefaultTarget(r.Source, source != nil)
	}
	size, err := r.parse()
	if err := errors.Join(checkServiceName("into", r.Target), err); err != nil {
		return nil, err
	}

	target := v1alpha1.RestoreTarget{Name: r.Target, PlanRef: v1alpha1.NameReference{Name: r.Plan}, Placement: placementOn(r.Cluster)}
	target.Topology, target.Compute, target.Storage = size.parts()
	o := p.newOperation(r.Source, sourceUID, OperationRequest{Type: v1alpha1.OperationRestoreToNew})
	o.Spec.Restore = &v1alpha1.RestoreRequest{BackupRef: v1alpha1.BackupReference{Name: r.Backup}, TargetTime: r.Time, Target: target}
	job := &RestoreJob{Target: r.Target, Job: Job{
		Title:   fmt.Sprintf("Restore %s %s, into %s", r.Source, r.RestorePoint, r.Target),
		Effects: []string{OperationEffects[o.Spec.Type]},
		Steps:   []Step{p.createOperation(o)},
		Outcome: fmt.Sprintf("Service %s has the data of %s %s.", r.Target, r.Source, r.RestorePoint),
	}}
	if r.MoveBindings {
		err = p.addMoves(ctx, &job.Job, v1alpha1.Incarnation{Name: r.Source}, r.Target, func() types.UID { return types.UID(o.Status.Result[v1alpha1.ResultTargetUID]) })
		if len(job.Steps) > 1 {
			job.Steps[0].gate, job.Question = true, "Restore, and move the applications?"
		}
	}
	return job, err
}

// DefaultTarget is the name that a restore's target gets unless the user gives one.
func DefaultTarget(source string, taken bool) string {
	const suffix = "-restored"
	if !taken {
		return source
	}
	return strings.TrimRight(source[:min(len(source), maxNameLength-len(suffix))], "-") + suffix
}

// sourceUID is that of the named backup's service, or else of the service that has the name, or else of the last one that was backed up under it.
func (p Project) sourceUID(ctx context.Context, r RestoreRequest, source *Service) (types.UID, error) {
	if source != nil && r.Backup == "" {
		return source.UID, nil
	}
	backups, err := p.Backups(ctx, r.Source)
	if err != nil {
		return "", err
	}
	if len(backups) == 0 {
		return "", failure("Project %s has no backup of a service %q", p.Name, r.Source)
	}
	i := slices.IndexFunc(backups, func(b v1alpha1.ServiceBackup) bool { return r.Backup == "" || b.Name == r.Backup })
	if i < 0 {
		return "", BadInput("backup", "must name a backup of %s; the newest is %s", r.Source, backups[0].Name)
	}
	return backups[i].Spec.ServiceUID, nil
}

// Backups returns those of all services that have had a name, newest first.
func (p Project) Backups(ctx context.Context, service string) ([]v1alpha1.ServiceBackup, error) {
	list, err := p.Hub.ServiceBackups(p.Name).List(ctx, OfService(service))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.ServiceBackup) int {
		return cmp.Or(BackupTime(b).Compare(BackupTime(a)), cmp.Compare(b.Name, a.Name))
	})
	return list.Items, nil
}

// BackupTime is when a backup completed, or else when it was recorded.
func BackupTime(b v1alpha1.ServiceBackup) time.Time {
	return cmp.Or(b.Status.Backup.CompletedAt, &b.CreationTimestamp).Time
}

// RestoreInPlace works out the replacement of a service's data. With liftProtection, it turns
// the deletion protection off, and on again once the restore has ended.
func (p Project) RestoreInPlace(service *Service, point RestorePoint, liftProtection bool) (*Job, error) {
	if (point.Backup == "") == (point.Time == nil) {
		return nil, BadInput("time", "or a backup is needed for a restore in place, and not both")
	}
	restore := p.createOperation(p.newOperation(service.Name, service.UID, OperationRequest{Type: v1alpha1.OperationRestoreInPlace, Parameters: v1alpha1.OperationParameters{
		EngineUID: types.UID(service.Status.EngineDetails[v1alpha1.DetailEngineUID]), AcknowledgeDataLoss: true, BackupID: point.Backup, TargetTime: point.Time,
	}}))
	job := &Job{
		Title:   fmt.Sprintf("Restore %s in place, %s", service.Name, point),
		Effects: []string{OperationEffects[v1alpha1.OperationRestoreInPlace], "The hub first backs up what it replaces, if the database still allows that."},
		Name:    service.Name,
		Steps:   []Step{restore},
		Outcome: fmt.Sprintf("Service %s has its data %s.", service.Name, point),
	}
	if !service.Spec.DeletionProtection {
		return job, nil
	} else if !liftProtection {
		return nil, protected(service)
	}
	unprotected := service.DeepCopy()
	unprotected.Spec.DeletionProtection = false
	// A dry run sees the protection that is still on.
	restore.gate, restore.predicts = true, func(warning string) bool { return !about("spec.deletionProtection")(warning) }
	// That refusal also hides every reason for a wait, so those are looked for here.
	restore.try = func(ctx context.Context, forecast *Forecast) error {
		if service.Status.Phase == v1alpha1.ServiceHibernated {
			forecast.Refusals = append(forecast.Refusals, v1alpha1.ReasonClusterHibernated+": Resume the service first.")
		}
		if err := restore.write(ctx, []string{metav1.DryRunAll}); err != nil {
			return err
		}
		return p.forecastDestruction(ctx, service.Status.DataPlane, forecast)
	}
	protect := p.editService(unprotected, "protected", about("spec.deletionProtection"), func(s *Service) { s.Spec.DeletionProtection = true })
	protect.restores = true
	job.Steps = []Step{
		p.lowerGuards(service, "unprotected", func(s *Service) { s.Spec.DeletionProtection = false }),
		restore,
		protect,
	}
	job.Effects = append(job.Effects, "The deletion protection is off until the restore has ended. If you interrupt this, it stays off.")
	return job, nil
}

func protected(service *Service) error {
	return BadInput("lift-protection", "is needed, because service %s has deletion protection", service.Name)
}
