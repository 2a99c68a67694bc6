package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Service is a ManagedService.
type Service = v1alpha1.ManagedService

// Condition returns an empty condition if there is none of that type.
func Condition(conditions []metav1.Condition, conditionType string) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(conditions, conditionType), metav1.Condition{})
}

// FindService returns nil if the Project has no service of that name.
func (p Project) FindService(ctx context.Context, name string) (*Service, error) {
	service, err := p.Hub.ManagedServices(p.Name).Get(ctx, name, metav1.GetOptions{})
	if Absent(err) {
		return nil, nil
	}
	return service, err
}

// Service fails if the Project has no service of that name.
func (p Project) Service(ctx context.Context, name string) (*Service, error) {
	service, err := p.FindService(ctx, name)
	if err == nil && service == nil {
		return nil, p.NoService(name)
	}
	return service, err
}

// NoService is the error for a name that no service has.
func (p Project) NoService(name string) error {
	return failure("Project %s has no service %q", p.Name, name).withFix("List them with: kubectl dataplane service list -n %s", p.Name)
}

// Offerings returns the published plans, the smallest first.
func (c *Client) Offerings(ctx context.Context) ([]v1alpha1.ServiceOffering, error) {
	list, err := c.Hub.ServiceOfferings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.ServiceOffering) int {
		return cmp.Or(cmp.Compare(a.Spec.Topology.DefaultInstances, b.Spec.Topology.DefaultInstances), a.Spec.Capacity.CPU.Cmp(b.Spec.Capacity.CPU), cmp.Compare(a.Name, b.Name))
	})
	return list.Items, nil
}

// Offering returns nil for a plan that is not published. Its services keep running.
func (c *Client) Offering(ctx context.Context, plan string) (*v1alpha1.ServiceOffering, error) {
	offering, err := c.Hub.ServiceOfferings().Get(ctx, plan, metav1.GetOptions{})
	if Absent(err) {
		return nil, nil
	}
	return offering, err
}

// OfService selects the bindings, operations or backups of the services that have had a name.
func OfService(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.serviceRef.name", name).String()}
}

// editService returns the step that makes an edit, and patches only the fields that differ.
func (p Project) editService(service *Service, verb string, predicts func(string) bool, edit func(*Service)) Step {
	edited := service.DeepCopy()
	edit(edited)
	return Step{
		Object: "managedservice/" + service.Name, Verb: verb, manifest: edited, predicts: predicts,
		write: func(ctx context.Context, dryRun []string) error {
			return patchChanges(ctx, p.Hub.ManagedServices(p.Name), service, edited, dryRun)
		},
	}
}

// lowerGuards is editService for an edit that makes a destruction possible. If the job then fails, the edit is taken back.
func (p Project) lowerGuards(service *Service, verb string, edit func(*Service)) Step {
	step := p.editService(service, verb, about("spec.deletionPolicy"), edit)
	step.clearsProtection = service.Spec.DeletionProtection
	step.undo = func(ctx context.Context) error {
		current, err := p.FindService(ctx, service.Name)
		if err != nil || current == nil || current.UID != service.UID || current.DeletionTimestamp != nil {
			return err
		}
		edited := service.DeepCopy()
		edit(edited)
		return patchChanges(ctx, p.Hub.ManagedServices(p.Name), edited, service, nil)
	}
	return step
}

// awaitReady waits for the service to which uid points at that time. It fails as soon as the hub has given up.
func (p Project) awaitReady(name string, uid *types.UID) func(context.Context) (Progress, error) {
	return func(ctx context.Context) (Progress, error) {
		service, err := p.FindService(ctx, name)
		if err != nil {
			return Progress{}, err
		} else if service == nil || service.UID != *uid {
			return Progress{}, failure("service %s has been deleted", name)
		}
		if service.Status.ObservedGeneration < service.Generation {
			return Progress{Reason: v1alpha1.ReasonPending}, nil
		}
		if stalled := Condition(service.Status.Conditions, v1alpha1.ConditionStalled); stalled.Status == metav1.ConditionTrue {
			return Progress{}, failure("service %s is %s (%s)", name, service.Status.Phase, stalled.Reason).withFix("%s", stalled.Message)
		}
		ready := Condition(service.Status.Conditions, v1alpha1.ConditionReady)
		if ready.Reason == v1alpha1.ReasonAdoptionRefused {
			return Progress{}, failure("service %s cannot adopt the instance", name).withFix("%s", ready.Message)
		}
		return Progress{Done: ready.Status == metav1.ConditionTrue || service.Status.Phase == v1alpha1.ServiceHibernated, Reason: ready.Reason, Message: ready.Message}, nil
	}
}

// manifestNotice warns that a tool applies the service, and may undo a change. It is empty for any other service.
func manifestNotice(service *Service) []string {
	applied := metav1.HasAnnotation(service.ObjectMeta, corev1.LastAppliedConfigAnnotation) || metav1.HasAnnotation(service.ObjectMeta, "meta.helm.sh/release-name") ||
		slices.ContainsFunc(service.ManagedFields, func(m metav1.ManagedFieldsEntry) bool { return m.Operation == metav1.ManagedFieldsOperationApply })
	if !applied {
		return nil
	}
	return []string{fmt.Sprintf("Service %s is applied from a manifest. Make the change there too, or the next apply may undo it.", service.Name)}
}
