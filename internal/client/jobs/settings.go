package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Settings are edits of a service's spec. What is nil stays as it is.
type Settings struct {
	// Plan, Cluster and Size are for a service that was never placed. An empty cluster leaves the choice to the hub.
	Plan, Cluster  *string
	Size           Size
	Protect        *bool
	DeletionPolicy *v1alpha1.DeletionPolicy
	// AutoGrowTo is the size that the volumes may grow to by themselves. Empty turns that off.
	AutoGrowTo *string
	// Window is the service's own maintenance window. One without a day returns it to the plan's.
	Window           *Window
	ApplyImmediately *bool
	// Parameters are typed values, by their dotted names. An empty one returns to its default.
	Parameters map[string]string
}

// Window is a maintenance window as a user types it.
type Window struct {
	Day, StartHour, DurationMinutes string
}

func (w Window) parse() (*v1alpha1.MaintenanceWindow, error) {
	if w.Day == "" {
		return nil, nil
	}
	hour, hourErr := parseCount("window-hour", w.StartHour)
	minutes, minutesErr := parseCount("window-minutes", w.DurationMinutes)
	if hour == nil && hourErr == nil {
		hourErr = BadInput("window-hour", "is needed with a day")
	}
	if minutes == nil && minutesErr == nil {
		minutesErr = BadInput("window-minutes", "is needed with a day")
	}
	return &v1alpha1.MaintenanceWindow{Day: w.Day, StartHour: ptr.Deref(hour, 0), DurationMinutes: ptr.Deref(minutes, 0)}, errors.Join(hourErr, minutesErr)
}

// Configure works out an edit of a service's settings.
func (p Project) Configure(ctx context.Context, service *Service, s Settings) (*Job, error) {
	offering, err := p.Offering(ctx, service.Spec.PlanRef.Name)
	if err != nil {
		return nil, err
	}
	spec := service.Spec.DeepCopy()
	var errs [4]error
	errs[3] = s.mendRequest(spec)
	spec.DeletionProtection, spec.DeletionPolicy = ptr.Deref(s.Protect, spec.DeletionProtection), ptr.Deref(s.DeletionPolicy, spec.DeletionPolicy)
	spec.Maintenance.ApplyImmediately = ptr.Deref(s.ApplyImmediately, spec.Maintenance.ApplyImmediately)
	spec.Parameters, errs[0] = setParameters(spec.Parameters, offering, s.Parameters)
	if s.Window != nil {
		spec.Maintenance.Window, errs[1] = s.Window.parse()
	}
	if s.AutoGrowTo != nil {
		errs[2] = setAutoGrow(spec, *s.AutoGrowTo)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	job := &Job{Title: "Change the settings of " + service.Name}
	if !equality.Semantic.DeepEqual(*spec, service.Spec) {
		predicts := everyWarning
		if len(s.Parameters) == 0 && s.AutoGrowTo == nil && s.ApplyImmediately == nil && service.Status.DataPlane != "" {
			predicts = about("spec.deletionPolicy")
		}
		job.Effects, job.Steps = append(describeEdit(service.Spec, *spec), manifestNotice(service)...), []Step{p.editService(service, "configured", predicts, func(edited *Service) { edited.Spec = *spec })}
	}
	return job, nil
}

func (s Settings) mendRequest(spec *v1alpha1.ManagedServiceSpec) error {
	spec.PlanRef.Name = ptr.Deref(s.Plan, spec.PlanRef.Name)
	if s.Cluster != nil {
		spec.Placement.ClusterRef, spec.Placement.DataPlaneRef = placementOn(*s.Cluster).ClusterRef, nil
	}
	size, err := s.Size.parse()
	topology, compute, storage := size.parts()
	spec.Topology = cmp.Or(topology, spec.Topology)
	if compute != nil {
		asked := cmp.Or(spec.Compute, compute)
		spec.Compute = &v1alpha1.Compute{CPU: cmp.Or(compute.CPU, asked.CPU), Memory: cmp.Or(compute.Memory, asked.Memory)}
	}
	if storage != nil {
		spec.Storage = cmp.Or(spec.Storage, storage)
		spec.Storage.Size = storage.Size
	}
	return err
}

// describeEdit has a line for each value that differs.
func describeEdit(before, after v1alpha1.ManagedServiceSpec) (lines []string) {
	values := func(spec v1alpha1.ManagedServiceSpec) parameters.Values {
		// A spec encodes, and decodes as an object.
		raw, _ := json.Marshal(spec)
		tree, _ := parameters.Parse(&runtime.RawExtension{Raw: raw})
		return tree
	}
	from, to := values(before), values(after)
	for _, path := range from.Differences(to) {
		lines = append(lines, fmt.Sprintf("%s: %s → %s", path, cmp.Or(from.Spelled(path), "default"), cmp.Or(to.Spelled(path), "default")))
	}
	return lines
}

func setAutoGrow(spec *v1alpha1.ManagedServiceSpec, text string) error {
	limit, err := parseBytes("auto-grow", text)
	storage := ptr.Deref(spec.Storage, v1alpha1.Storage{})
	if storage.AutoGrow = nil; limit != nil {
		storage.AutoGrow = &v1alpha1.AutoGrow{MaxSize: *limit}
	}
	if spec.Storage = nil; storage != (v1alpha1.Storage{}) {
		spec.Storage = &storage
	}
	return err
}
