package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// PolicyEffects say what each deletion policy keeps.
//
//exhaustive:enforce
var PolicyEffects = map[v1alpha1.DeletionPolicy]string{
	v1alpha1.DeletionRetain: "The database keeps running, unmanaged, with its data and its Secrets. It holds its name, plan slot and capacity until you adopt or free it.",
	v1alpha1.DeletionSnapshotAndDelete: "A final backup is taken, and then the database, its volumes and its Secrets are destroyed. " +
		"The backups can be restored until their retention ends.",
	v1alpha1.DeletionDelete: "The database, its volumes and its Secrets are destroyed, with no final backup. Earlier backups can be restored until their retention ends.",
}

// DeleteRequest asks to delete a service.
type DeleteRequest struct {
	// Policy defaults to the service's.
	Policy         v1alpha1.DeletionPolicy
	LiftProtection bool
}

// Delete works out the deletion of a service.
func (p Project) Delete(service *Service, r DeleteRequest) (*Job, error) {
	policy := cmp.Or(r.Policy, service.Spec.DeletionPolicy)
	if PolicyEffects[policy] == "" {
		return nil, BadInput("policy", "must be Retain, SnapshotAndDelete or Delete")
	}
	if service.Spec.DeletionProtection && !r.LiftProtection {
		return nil, protected(service)
	}
	job := &Job{Title: fmt.Sprintf("Delete %s under the policy %s", service.Name, policy), Effects: []string{PolicyEffects[policy]}, Name: service.Name}
	switch {
	case service.DeletionTimestamp != nil && destroys(service.Spec.DeletionPolicy) && policy == v1alpha1.DeletionRetain:
		job.Effects = []string{"The service is being deleted under " + string(service.Spec.DeletionPolicy) + ". If the destruction has not begun, the database keeps running, unmanaged. If it has, this comes too late."}
	case service.Status.Phase == v1alpha1.ServiceRetained && destroys(r.Policy):
		return nil, BadInput("policy", "can only be Retain: the instance is detached already. To destroy it, adopt it first")
	case service.Status.Phase == v1alpha1.ServiceRetained:
		policy, job.Title, job.Effects = "", "Delete "+service.Name, []string{PolicyEffects[v1alpha1.DeletionRetain]}
	case service.Status.DataPlane != "" && !HasInstance(service):
		policy, job.Title, job.Effects = "", "Delete "+service.Name, []string{"Its instance is gone already. Its backups can be restored until their retention ends."}
	case service.Status.DataPlane == "":
		policy, job.Title, job.Effects = "", "Delete "+service.Name, []string{"The service was never placed, so it has no data."}
		// The hub may be taking over an instance for it at this moment.
		if metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdopt) {
			policy, job.Effects = v1alpha1.DeletionRetain, []string{"The service has not adopted its instance. That keeps running, unmanaged."}
		}
	}
	job.Effects, job.Steps = append(job.Effects, manifestNotice(service)...), p.deletionSteps(service, policy)
	return job, nil
}

// HasInstance is false for a service that was never placed, or whose placement has ended. No deletion policy applies to it.
func HasInstance(service *Service) bool {
	ended := Condition(service.Status.Conditions, v1alpha1.ConditionReconciled).Reason == v1alpha1.ReasonDataPlaneRetired
	return service.Status.DataPlane != "" && service.Status.Phase != v1alpha1.ServiceRetained && !ended
}

func destroys(policy v1alpha1.DeletionPolicy) bool {
	return policy == v1alpha1.DeletionDelete || policy == v1alpha1.DeletionSnapshotAndDelete
}

// deletionSteps takes an empty policy for a service that has no instance under management. It then neither edits the policy nor adds the annotation that confirms a Delete.
func (p Project) deletionSteps(service *Service, policy v1alpha1.DeletionPolicy) []Step {
	prepare := func(s *Service) {
		s.Spec.DeletionProtection, s.Spec.DeletionPolicy = false, cmp.Or(policy, s.Spec.DeletionPolicy)
		if policy == v1alpha1.DeletionDelete {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.AnnotationConfirmDelete, s.Name)
		}
	}
	prepared := service.DeepCopy()
	prepare(prepared)
	remove := Step{
		Object: "managedservice/" + service.Name, Verb: "deleted", await: p.awaitDeletion(service.Name, &service.UID, policy),
		write: func(ctx context.Context, _ []string) error { return p.deleteAsShown(ctx, prepared) },
		try: func(ctx context.Context, forecast *Forecast) error {
			// A dry run sees the service before the edit. So it checks the user's rights, but its warnings may be about another policy.
			ctx = withWarnings(ctx, func(string) {})
			err := p.Hub.ManagedServices(p.Name).Delete(ctx, service.Name, deleteOptions(service, []string{metav1.DryRunAll}))
			if err != nil && (!service.Spec.DeletionProtection || !about("spec.deletionProtection")(err.Error())) {
				return err
			} else if !destroys(policy) {
				return nil
			}
			return p.forecastDestruction(ctx, service.Status.DataPlane, forecast)
		},
	}
	if !equality.Semantic.DeepEqual(prepared, service) {
		return []Step{p.lowerGuards(service, "configured", prepare), remove}
	}
	return []Step{remove}
}

// deleteAsShown fails if the delete would now do something else than the user has confirmed. The hub goes by the policy that is stored when it arrives.
func (p Project) deleteAsShown(ctx context.Context, shown *Service) error {
	services := p.Hub.ManagedServices(p.Name)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		current, err := services.Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if current.UID != shown.UID || current.Spec.DeletionPolicy != shown.Spec.DeletionPolicy || current.Status.DataPlane != shown.Status.DataPlane {
			return failure("service %s has changed meanwhile, and was not deleted", shown.Name).withFix("Start again, to see how it stands.")
		}
		return services.Delete(ctx, shown.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &current.UID, ResourceVersion: &current.ResourceVersion}})
	})
}

// forecastDestruction tells of a destruction that the hub would hold back. A service that is being deleted never returns to service.
func (p Project) forecastDestruction(ctx context.Context, dataPlane string, forecast *Forecast) error {
	plane, err := p.Hub.DataPlanes(p.Name).Get(ctx, dataPlane, metav1.GetOptions{})
	if Absent(err) || err == nil && Ended(plane.Status.Phase) {
		return nil // The instance is detached or gone, and nothing waits for it.
	} else if err != nil {
		return err
	}
	fails := func(check string) bool { return CheckOf(plane, check).Status == metav1.ConditionFalse }
	if plane.Status.Phase != v1alpha1.RegistrationActive || fails(v1alpha1.ConditionConnectorHealthy) || fails(v1alpha1.ConditionBackupAdmissionReady) {
		forecast.Obstacles = append(forecast.Obstacles, fmt.Sprintf("%s: Nothing is destroyed until cluster %s is Active, answers, and passes the check %s.",
			v1alpha1.ReasonDeletionBlocked, plane.Spec.Cluster.Name, v1alpha1.ConditionBackupAdmissionReady))
	}
	return nil
}

// awaitDeletion also reads the disposition, because a service that is gone says nothing about its instance.
func (p Project) awaitDeletion(name string, uid *types.UID, policy v1alpha1.DeletionPolicy) func(context.Context) (Progress, error) {
	return func(ctx context.Context) (Progress, error) {
		service, err := p.FindService(ctx, name)
		if err != nil {
			return Progress{}, err
		} else if service != nil && service.UID == *uid {
			if service.Status.Phase != v1alpha1.ServiceDeleting {
				return Progress{Reason: v1alpha1.ReasonPending}, nil
			}
			ready := Condition(service.Status.Conditions, v1alpha1.ConditionReady)
			return Progress{Reason: ready.Reason, Message: ready.Message}, nil
		}
		dispositions, err := p.DispositionsOf(ctx, name)
		i := slices.IndexFunc(dispositions, func(d v1alpha1.Disposition) bool { return d.Spec.Service.UID == *uid })
		if err != nil || i < 0 {
			return Progress{Done: true, Reason: "Deleted"}, err
		}
		return deletionResult(dispositions[i], policy)
	}
}

// deletionResult fails if the instance has met another end than the policy promises.
func deletionResult(d v1alpha1.Disposition, policy v1alpha1.DeletionPolicy) (Progress, error) {
	outcome := d.Status.Outcome
	done := Progress{Done: true, Reason: string(outcome), Message: "Its name, plan slot and capacity are free."}
	var asPromised bool
	switch outcome {
	case v1alpha1.OutcomeActive:
		return Progress{Reason: v1alpha1.ReasonPending}, nil
	case v1alpha1.OutcomeWithdrawn:
		asPromised = true
	case v1alpha1.OutcomeDestroyed:
		asPromised = policy != v1alpha1.DeletionRetain
	case v1alpha1.OutcomeSourceDestroyed:
		asPromised = policy == v1alpha1.DeletionDelete
	default:
		asPromised, done.Message = !destroys(policy), fmt.Sprintf("The instance is in namespace %s of cluster %s.", d.Spec.InstanceNamespace, d.Spec.Cluster.Name)
	}
	if asPromised || policy == "" {
		return done, nil
	}
	return Progress{}, failure("service %s is deleted, but not as %s promises: its instance is %s (%s)", d.Spec.Service.Name, policy, outcome, d.Status.Cause).
		withFix("See what it holds: kubectl dataplane status %s -n %s", d.Spec.Cluster.Name, d.Namespace)
}

// DispositionsOf returns those of all services that have had a name.
func (p Project) DispositionsOf(ctx context.Context, service string) ([]v1alpha1.Disposition, error) {
	list, err := p.Hub.Dispositions(p.Name).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.service.name", service).String()})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
