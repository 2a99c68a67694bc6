package jobs

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Resize works out the operations that give a service a size. It does not edit the spec,
// because a tool that applies the service would revert the edit, and with it the size.
func (p Project) Resize(service *Service, asked Size, inWindow bool) (*Job, error) {
	size, err := asked.parse()
	if err != nil {
		return nil, err
	}
	running, err := configurationOf(service)
	if err != nil {
		return nil, err
	}
	differing := func(asked *resource.Quantity, has resource.Quantity) *resource.Quantity {
		if asked == nil || asked.Equal(has) {
			return nil
		}
		return asked
	}
	has := running.Size
	grow := OperationRequest{Type: v1alpha1.OperationExpandStorage, Parameters: v1alpha1.OperationParameters{Size: differing(size.storage, has.Storage)}}
	compute := OperationRequest{Type: v1alpha1.OperationResize, Parameters: v1alpha1.OperationParameters{CPU: differing(size.cpu, has.CPU), Memory: differing(size.memory, has.Memory)}}
	scale := OperationRequest{Type: v1alpha1.OperationScale}
	// For a caller who waits, standbys are added after a restart and removed before one, so that the fewest instances restart.
	requests := []*OperationRequest{&grow, &compute, &scale}
	if size.instances != nil && *size.instances != has.Instances {
		if scale.Parameters.Instances = size.instances; *size.instances < has.Instances {
			requests = []*OperationRequest{&scale, &grow, &compute}
		}
	}

	job := &Job{Title: "Resize " + service.Name, Outcome: "Service " + service.Name + " has the size that you asked for."}
	for _, r := range requests {
		if r.Parameters != (v1alpha1.OperationParameters{}) {
			r.InWindow = inWindow
			job.Effects, job.Steps = append(job.Effects, OperationEffects[r.Type]), append(job.Steps, p.createOperation(p.newOperation(service.Name, service.UID, *r)))
		}
	}
	switch {
	case size == parsedSize{}:
		job.Outcome = "No size is given."
	case !job.Changes():
		return job, checkInEffect(service)
	case size.storage != nil && grow.Parameters.Size == nil && !hasGrown(service):
		return nil, BadInput("storage", "has been asked for before, and the volumes have not grown to it; see that operation, or leave it out")
	case inWindow:
		job.Outcome = ""
	}
	if len(job.Steps) > 1 {
		first := &job.Steps[0]
		first.try = func(ctx context.Context, forecast *Forecast) error {
			if err := first.write(ctx, []string{metav1.DryRunAll}); err != nil {
				return err
			}
			return p.forecastRoom(ctx, service, size.over(has), forecast)
		}
	}
	return job, nil
}

// over returns the base with the values that were given.
func (s parsedSize) over(base v1alpha1.ServiceSize) v1alpha1.ServiceSize {
	base.Instances, base.CPU, base.Memory, base.Storage = ptr.Deref(s.instances, base.Instances), ptr.Deref(s.cpu, base.CPU), ptr.Deref(s.memory, base.Memory), ptr.Deref(s.storage, base.Storage)
	return base
}

// forecastRoom checks the sum of several operations, because the hub predicts each against the size that the service has now.
func (p Project) forecastRoom(ctx context.Context, service *Service, wanted v1alpha1.ServiceSize, forecast *Forecast) error {
	plane, err := p.Hub.DataPlanes(p.Name).Get(ctx, service.Status.DataPlane, metav1.GetOptions{})
	if err != nil || plane.Status.Capacity == nil {
		return err
	}
	has, free := service.Status.EffectiveConfiguration.Size, plane.Status.Capacity.Free
	exceeds := func(wants, holds, left resource.Quantity) bool {
		return float64(wanted.Instances)*wants.AsApproximateFloat64()-float64(has.Instances)*holds.AsApproximateFloat64() > left.AsApproximateFloat64()*(1+1e-9)
	}
	if exceeds(wanted.CPU, has.CPU, free.CPU) || exceeds(wanted.Memory, has.Memory, free.Memory) || exceeds(wanted.Storage, has.Storage, storageOf(free, has.StorageClass)) {
		forecast.Refusals = append(forecast.Refusals, fmt.Sprintf("%s: Cluster %s has no room for %s.", v1alpha1.ReasonReservationRejected, service.Status.Cluster, SizeText(wanted)))
	}
	return nil
}

// configuring are the operations that change what checkInEffect checks.
var configuring = []v1alpha1.OperationType{
	v1alpha1.OperationResize, v1alpha1.OperationScale, v1alpha1.OperationExpandStorage, v1alpha1.OperationMinorUpgrade, v1alpha1.OperationMajorUpgrade,
}

func hasGrown(service *Service) bool {
	usage := service.Status.Usage
	return usage == nil || usage.Storage.Capacity.Cmp(service.Status.EffectiveConfiguration.Size.Storage) >= 0
}

// checkInEffect fails if a service does not run with the configuration that its status shows. That is the one which the hub has accepted, and stays so if the operation fails.
func checkInEffect(service *Service) error {
	status, summary := service.Status, ptr.Deref(service.Status.OperationSummary, v1alpha1.OperationSummary{})
	running := meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionEngineReady) || status.Phase == v1alpha1.ServiceHibernated
	busy := summary.Running > 0 && summary.Current != nil && slices.Contains(configuring, summary.Current.Type)
	if running && !busy && hasGrown(service) && status.AppliedRevision == status.AcceptedRevision && !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStale) {
		return nil
	}
	return failure("service %s has been given that already, but is not known to run with it", service.Name).
		withFix("See its state and its operations: kubectl dataplane service status %s -n %s", service.Name, service.Namespace)
}

func configurationOf(service *Service) (*v1alpha1.EffectiveConfiguration, error) {
	if service.Status.EffectiveConfiguration == nil {
		return nil, failure("service %s does not run yet", service.Name).withFix("%s", Condition(service.Status.Conditions, v1alpha1.ConditionReady).Message)
	}
	return service.Status.EffectiveConfiguration, nil
}
