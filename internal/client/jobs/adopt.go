package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Unresolved is true of an instance that has no service, and still holds its name and capacity.
func Unresolved(d v1alpha1.Disposition) bool {
	return d.Status.Held && d.Status.Outcome != v1alpha1.OutcomeActive
}

// Held returns the unresolved instance that holds a service's name, or nil.
func (p Project) Held(ctx context.Context, service string) (*v1alpha1.Disposition, error) {
	dispositions, err := p.DispositionsOf(ctx, service)
	if i := slices.IndexFunc(dispositions, Unresolved); i >= 0 {
		return &dispositions[i], nil
	}
	return nil, err
}

// Adopt works out how an unresolved instance is put under management again. The adopting service needs the
// instance's parameters. They come from the argument, as JSON, or else from the detached service, or else from the newest backup.
func (p Project) Adopt(ctx context.Context, held *v1alpha1.Disposition, parameters string) (*Job, error) {
	name := held.Spec.Service.Name
	existing, err := p.FindService(ctx, name)
	if err != nil {
		return nil, err
	}
	steps, err := p.adoptionSteps(ctx, held, existing, parameters, new(types.UID))
	job := &Job{
		Title:   "Adopt " + name,
		Effects: []string{fmt.Sprintf("The instance in cluster %s is managed again. It keeps its data, passwords and Secrets, and does not restart.", held.Spec.Cluster.Name)},
		Steps:   steps,
		Outcome: "Service " + name + " is managed again.",
	}
	if len(steps) > 1 {
		job.Effects = append(job.Effects, "A service is placed only once. So the detached one is deleted first, which destroys nothing, and is then created again.")
	}
	return job, err
}

// adoptionSteps set uid to that of the adopting service. existing is the service of the instance's name, or nil.
func (p Project) adoptionSteps(ctx context.Context, held *v1alpha1.Disposition, existing *Service, typed string, uid *types.UID) ([]Step, error) {
	var parameters *runtime.RawExtension
	if typed = strings.TrimSpace(typed); typed != "" {
		parameters = &runtime.RawExtension{Raw: []byte(typed)}
		if _, err := parameterTree(parameters); err != nil {
			return nil, BadInput("parameters", "must be a JSON object: %v", err)
		}
	}
	if plane, err := p.Plane(ctx, held.Spec.Cluster.UID); err != nil {
		return nil, err
	} else if PhaseOf(plane) != v1alpha1.RegistrationActive {
		return nil, failure("cluster %s is not Active, so the hub cannot reach the instance", held.Spec.Cluster.Name).withFix("Register or repair the cluster first.")
	}
	claim := func(s *Service) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.AnnotationAdopt, held.Name)
		if parameters != nil {
			s.Spec.Parameters = parameters
		}
	}

	if waitsFor(held, existing) {
		step := p.editService(existing, "annotated", everyWarning, claim)
		*uid, step.await = existing.UID, p.awaitReady(existing.Name, uid)
		return []Step{step}, nil
	}
	successor, err := p.successorOf(ctx, held, existing)
	if err != nil {
		return nil, err
	}
	claim(successor)
	create := p.createService(successor, uid)
	if existing == nil {
		return []Step{create}, nil
	}
	// A service is placed only once, so the detached one makes way. The dry run still checks the user's right to adopt.
	steps, try := p.deletionSteps(existing, ""), create.try
	steps[len(steps)-1].gate = true
	create.try = func(ctx context.Context, forecast *Forecast) error {
		if err := try(ctx, forecast); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}
	return append(steps, create), nil
}

// waitsFor is true of a later service that waits for the name which the instance holds.
func waitsFor(held *v1alpha1.Disposition, service *Service) bool {
	return service != nil && service.UID != held.Spec.Service.UID && service.Status.DataPlane == ""
}

// successorOf states no size, so the instance keeps the one that it has. The earlier service may be nil.
func (p Project) successorOf(ctx context.Context, held *v1alpha1.Disposition, earlier *Service) (*Service, error) {
	if earlier != nil {
		if earlier.UID != held.Spec.Service.UID {
			return nil, failure("service %s has been placed meanwhile", earlier.Name)
		}
		s := &Service{ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: earlier.Name, Labels: earlier.Labels}, Spec: *earlier.Spec.DeepCopy()}
		for key, value := range earlier.Annotations {
			if !strings.HasPrefix(key, v1alpha1.GroupName+"/") {
				metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value)
			}
		}
		s.Spec.RestoreFrom, s.Spec.EngineVersion, s.Spec.Topology, s.Spec.Compute = nil, "", nil, nil
		if s.Spec.Storage != nil {
			s.Spec.Storage.Size = nil
		}
		return s, nil
	}
	offering, err := p.Offering(ctx, held.Spec.Plan)
	if err != nil {
		return nil, err
	} else if offering == nil {
		return nil, failure("plan %s is no longer published", held.Spec.Plan).withFix("Apply the service's own manifest, and then adopt the instance.")
	}
	backups, err := p.Backups(ctx, held.Spec.Service.Name)
	s := p.newService(held.Spec.Service.Name, offering, held.Spec.Cluster.Name)
	// The backups of an instance that was adopted before have the UID of an earlier service, so the name alone selects.
	if i := slices.IndexFunc(backups, func(b v1alpha1.ServiceBackup) bool { return b.Status.Recovery.Size != nil }); i >= 0 {
		recovery := backups[i].Status.Recovery
		if s.Spec.Parameters = recovery.Parameters; recovery.AutoGrow != nil {
			s.Spec.Storage = &v1alpha1.Storage{AutoGrow: recovery.AutoGrow}
		}
	}
	return s, err
}

// Free destroys an unresolved instance. It adopts the instance and then deletes the service,
// so the instance goes under a signed grant, and the hub sees it gone.
func (p Project) Free(ctx context.Context, held *v1alpha1.Disposition, r DeleteRequest, parameters string) (*Job, error) {
	name, policy := held.Spec.Service.Name, r.Policy
	if !destroys(policy) {
		return nil, BadInput("policy", "must be SnapshotAndDelete or Delete, because the instance of %s is retained already", name)
	}
	existing, err := p.FindService(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case waitsFor(held, existing):
		return nil, failure("a new service %s waits for this name", name).withFix("Delete that service first, or let it adopt the instance.")
	case existing != nil && existing.Spec.DeletionProtection && !r.LiftProtection:
		return nil, protected(existing)
	}
	offering, err := p.Offering(ctx, held.Spec.Plan)
	if err != nil {
		return nil, err
	} else if offering != nil && !slices.Contains(offering.Spec.DeletionPolicies, policy) {
		return nil, BadInput("policy", "must be one that plan %s allows: %v", offering.Name, offering.Spec.DeletionPolicies)
	}
	uid := new(types.UID)
	steps, err := p.adoptionSteps(ctx, held, existing, parameters, uid)
	if err != nil {
		return nil, err
	}
	adopt := &steps[len(steps)-1]
	adopt.gate, adopt.await = true, p.awaitAdoption(name, uid)
	return &Job{
		Title:   fmt.Sprintf("Free %s under the policy %s", name, policy),
		Effects: []string{PolicyEffects[policy], "To do so, the hub first takes the instance under management again. The name, plan slot and capacity are free once the hub has seen it gone."},
		Name:    name,
		Steps: append(steps, Step{
			Object: "managedservice/" + name, Verb: "deleted under " + string(policy), await: p.awaitDeletion(name, uid, policy),
			try: func(ctx context.Context, forecast *Forecast) error {
				return p.forecastDestruction(ctx, v1alpha1.DataPlaneName(held.Spec.Cluster.UID), forecast)
			},
			write: func(ctx context.Context, _ []string) error {
				adopted, err := p.Service(ctx, name)
				if err != nil {
					return err
				} else if adopted.UID != *uid {
					return failure("service %s has been replaced meanwhile, and was not deleted", name)
				}
				return (&Job{Steps: p.deletionSteps(adopted, policy)}).Run(ctx, RunOptions{})
			},
		}),
	}, nil
}

// awaitAdoption does not wait for the instance to be healthy.
func (p Project) awaitAdoption(name string, uid *types.UID) func(context.Context) (Progress, error) {
	ready := p.awaitReady(name, uid)
	return func(ctx context.Context) (Progress, error) {
		if service, err := p.FindService(ctx, name); err != nil {
			return Progress{}, err
		} else if service != nil && service.UID == *uid && service.Status.AppliedRevision > 0 {
			return Progress{Done: true, Reason: string(v1alpha1.OutcomeAdopted)}, nil
		}
		return ready(ctx)
	}
}
