package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/servicehub/servicehub/internal/client/jobs"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type database struct {
	Project, Name string
	// Service is nil if there is none of that name.
	Service *jobs.Service
	// Held is the instance that holds the name of a service which is gone. It is nil if there is none.
	Held *v1alpha1.Disposition
	// Offering is nil for a plan that is not published.
	Offering *v1alpha1.ServiceOffering
	Badge    badge
	// Why is the condition that says most about the state.
	Why     metav1.Condition
	Version string
	Checks  []check
	Storage *jobs.Meter
	Window  *v1alpha1.MaintenanceWindow
	// Parameters are those that the spec sets.
	Parameters [][2]string

	Bindings []bindingView
	// Movable counts the bindings of the service that this one was restored from.
	Movable int32

	Timeline   *timeline
	Backups    []backupView
	AllBackups int
	NextBackup *metav1.Time

	Offers     []offer
	Operations []operationView
	Events     []corev1.Event
	// EventsHidden means that the user may not read Events.
	EventsHidden bool

	MayEdit, MayDelete, MayKeep, MayBind, MayUnbind, MayRestore, MayAdopt bool
}

func databasePage(ctx context.Context, v *visit) (*page, error) {
	project, selector := v.project.Name, jobs.OfService(v.name).FieldSelector
	d := &database{Project: project, Name: v.name}
	p := &page{Title: v.name, Section: "databases", template: "database", data: d, watches: []watch{
		hubWatch("managedservices", project, fields.OneTermEqualSelector(metav1.ObjectNameField, v.name).String()),
		hubWatch("serviceoperations", project, selector), hubWatch("servicebindings", project, selector),
	}}
	var err error
	if d.Service, err = v.project.FindService(ctx, v.name); err != nil {
		return nil, err
	}
	service := cmp.Or(d.Service, &jobs.Service{ObjectMeta: metav1.ObjectMeta{Name: v.name}})

	var related jobs.Related
	var may rights
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) { related, err = v.project.RelatedTo(ctx, service); return err })
	reads.Go(func() (err error) {
		may, err = v.may(ctx, project, editServices, deleteServices, createOperations, editOperations, createBindings, editBindings, deleteBindings, createGrants)
		return err
	})
	if d.Service != nil {
		events := fields.OneTermEqualSelector("involvedObject.uid", string(service.UID)).String()
		p.watches = append(p.watches, watch{corev1.SchemeGroupVersion.WithResource("events"), project, events})
		reads.Go(func() (err error) { d.Offering, err = v.Offering(ctx, service.Spec.PlanRef.Name); return err })
		reads.Go(func() error { return d.readEvents(ctx, v, events) })
		reads.Go(func() error { return d.countMovable(ctx, v) })
	} else {
		p.watches = append(p.watches, hubWatch("dispositions", project, fields.OneTermEqualSelector("spec.service.name", v.name).String()))
		reads.Go(func() (err error) { d.Held, err = v.project.Held(ctx, v.name); return err })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	d.addOperations(related.Operations, may[editOperations])
	d.addBackups(related.Backups)
	d.MayRestore = may[createOperations] && slices.ContainsFunc(related.Backups, canRestore) && offers(d.Offering, v1alpha1.OperationRestoreToNew)
	if d.Service == nil {
		p.template, p.status = "no-database", http.StatusNotFound
		return p, nil
	}
	d.describe()
	d.addBindings(related.Bindings)
	if offersMoments(d.Offering) {
		d.Timeline = newTimeline(d.Service, related.Backups, time.Now())
	}
	d.offerControls(may)
	return p, nil
}

func (d *database) offerControls(may rights) {
	status := d.Service.Status
	managed := d.Service.DeletionTimestamp == nil && status.Phase != v1alpha1.ServiceRetained && !d.Service.Spec.Scratch()
	d.MayEdit, d.MayDelete = may[editServices] && !d.Service.Spec.Scratch(), may[deleteServices] && d.Service.DeletionTimestamp == nil
	d.MayKeep = may[deleteServices] && d.Service.DeletionTimestamp != nil && d.Service.Spec.DeletionPolicy != v1alpha1.DeletionRetain && !d.Service.Spec.Scratch()
	d.MayBind, d.MayUnbind = may[createBindings] && managed, may[deleteBindings]
	d.MayAdopt = may[createGrants] && (status.Phase == v1alpha1.ServiceRetained || d.Why.Reason == v1alpha1.ReasonPredecessorUnresolved)
	if !may[editBindings] || !managed {
		d.Movable = 0
	}
	if may[createOperations] && managed && status.EffectiveConfiguration != nil {
		d.Offers = offersFor(d.Service, d.Offering)
	}
}

func (d *database) describe() {
	service, status := d.Service, d.Service.Status
	d.Badge, d.Version, d.Why = serviceBadge(status.Phase), jobs.Version(service), jobs.Condition(status.Conditions, v1alpha1.ConditionReady)
	// Several checks often have one cause, and its message is worth reading once.
	said := sets.New(d.Why.Message)
	for _, c := range jobs.ServiceChecks(service) {
		line := check{Tone: checkTones[c.Result], Name: checkNames[c.Type]}
		if c.Result != jobs.CheckPending && !said.Has(c.Message) {
			line.Message = c.Message
			said.Insert(c.Message)
		}
		if c.Result != jobs.CheckPassed {
			line.Result = words(c.Reason)
		}
		if c.Result == jobs.CheckFailed && d.Badge.Tone == good {
			d.Badge.Tone, d.Why = warn, c.Condition
		}
		d.Checks = append(d.Checks, line)
	}
	if status.Phase == v1alpha1.ServiceHibernated {
		d.Why.Message = "The database is stopped, and keeps its data. No backup is taken meanwhile, and the existing ones still expire."
	}
	if usage := status.Usage; usage != nil {
		d.Storage = &jobs.Meter{Name: "Disk used", Reserved: jobs.Gibibytes(usage.Storage.Used), Total: jobs.Gibibytes(usage.Storage.Capacity), Share: min(float64(usage.Storage.Percent)/100, 1)}
	}
	if next, err := time.Parse(time.RFC3339, status.EngineDetails["backup.nextScheduledAt"]); err == nil {
		d.NextBackup = &metav1.Time{Time: next}
	}
	if d.Window = service.Spec.Maintenance.Window; d.Window == nil && d.Offering != nil {
		d.Window = d.Offering.Spec.Maintenance
	}
	for _, parameter := range jobs.ParametersOf(d.Offering) {
		if value := parameter.ValueIn(service.Spec.Parameters); value != "" {
			d.Parameters = append(d.Parameters, [2]string{parameter.Name(), value})
		}
	}
}

var (
	checkTones = map[jobs.CheckResult]tone{jobs.CheckPassed: good, jobs.CheckFailed: bad, jobs.CheckPending: busy, jobs.CheckNoted: quiet}
	checkNames = map[string]string{
		v1alpha1.ConditionStale: "Contact", v1alpha1.ConditionEngineReady: "Instances", v1alpha1.ConditionConnectivityReady: "Connections",
		v1alpha1.ConditionReplicationReady: "Standby", v1alpha1.ConditionStorageReady: "Disk", v1alpha1.ConditionBackupReady: "Backups",
		v1alpha1.ConditionReconciled: "Last change", v1alpha1.ConditionSizeInSync: "Size as in the manifest",
	}
)

// countMovable counts only the bindings of the very service that was restored, and not those of a later one of its name.
func (d *database) countMovable(ctx context.Context, v *visit) error {
	source := d.Service.Spec.RestoreFrom
	if source == nil || d.Service.Status.Phase != v1alpha1.ServiceReady {
		return nil
	}
	job, err := v.project.MoveBindings(ctx, source.Service, d.Service)
	if _, unknownSource := errors.AsType[*jobs.Problem](err); unknownSource {
		return nil
	} else if err == nil {
		d.Movable = int32(len(job.Steps))
	}
	return err
}
