package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// BindRequest asks for a service's credentials in a namespace of its cluster.
type BindRequest struct {
	Namespace string
	// Role defaults to the service's first, and Endpoint to read-write.
	Role, Endpoint string
	// Secret defaults to the service's name, followed by the role unless that is the first.
	Secret string
}

// Bind works out a binding. If the same one exists, the job only waits for it.
func (p Project) Bind(ctx context.Context, service *Service, r BindRequest) (*Job, error) {
	if r.Namespace = strings.TrimSpace(r.Namespace); len(validation.IsDNS1123Label(r.Namespace)) > 0 {
		return nil, BadInput("to", "must be the name of a namespace in the service's cluster")
	}
	roles := Roles(service)
	if r.Role = cmp.Or(r.Role, roles[0]); !slices.Contains(roles, r.Role) && len(service.Status.Credentials) > 0 {
		return nil, BadInput("role", "must be one of %s", List(roles))
	}
	secret := service.Name
	if r.Role != roles[0] {
		secret += "-" + r.Role
	}
	secret = cmp.Or(strings.TrimSpace(r.Secret), secret)
	binding := &v1alpha1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Name, Name: secret + "-" + r.Namespace},
		Spec: v1alpha1.ServiceBindingSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, Role: r.Role,
			Consumer: v1alpha1.BindingConsumer{Namespace: r.Namespace}, Delivery: v1alpha1.BindingDelivery{SecretName: secret, EndpointName: r.Endpoint},
		},
	}
	step := Step{Object: "servicebinding/" + binding.Name, Verb: "unchanged", manifest: binding, await: p.awaitBinding(binding.Name, &service.UID)}
	outcome := fmt.Sprintf("The Secret %s is in namespace %s. It has the keys uri, host, port, dbname, username, password and ca.crt.", secret, r.Namespace)
	switch existing, err := p.Hub.ServiceBindings(p.Name).Get(ctx, binding.Name, metav1.GetOptions{}); {
	case Absent(err):
		step.Verb, step.write = "created", func(ctx context.Context, dryRun []string) error {
			_, err := p.Hub.ServiceBindings(p.Name).Create(ctx, binding, createOptions(dryRun))
			return err
		}
	case err != nil:
		return nil, err
	case !equality.Semantic.DeepDerivative(binding.Spec, existing.Spec) || Endpoint(*binding) != Endpoint(*existing):
		return nil, BadInput("secret", "is taken: binding %s delivers the %s role of %s, %s, under that name",
			existing.Name, existing.Spec.Role, existing.Spec.ServiceRef.Name, Endpoint(*existing))
	default:
		// A job without a write shows its outcome even to a caller who does not wait.
		if progress, err := step.await(ctx); err != nil {
			return nil, err
		} else if !progress.Done {
			outcome = "Binding " + existing.Name + " existed already, and was not delivered then."
		}
	}
	return &Job{
		Title: fmt.Sprintf("Bind %s to namespace %s", service.Name, r.Namespace),
		Effects: []string{fmt.Sprintf("The Secret %s in namespace %s of the service's cluster gets the address and the password of the role %s. "+
			"The namespace must exist. The password never leaves the cluster.", secret, r.Namespace, r.Role)},
		Steps:   []Step{step},
		Outcome: outcome,
	}, nil
}

// Roles returns those that the service has a password for. Until it runs, that is taken to be the owner.
func Roles(service *Service) []string {
	if len(service.Status.Credentials) == 0 {
		return []string{v1alpha1.RoleOwner}
	}
	return namesOf(service.Status.Credentials, func(c v1alpha1.CredentialStatus) string { return c.Role })
}

// awaitBinding waits until the Secret holds the credentials of the service to which uid points at that time.
func (p Project) awaitBinding(name string, uid *types.UID) func(context.Context) (Progress, error) {
	return func(ctx context.Context) (Progress, error) {
		binding, err := p.Hub.ServiceBindings(p.Name).Get(ctx, name, metav1.GetOptions{})
		if err != nil || binding.Status.ObservedGeneration < binding.Generation {
			return Progress{Reason: v1alpha1.ReasonPending}, err
		}
		ready := Condition(binding.Status.Conditions, v1alpha1.ConditionReady)
		if ready.Status == metav1.ConditionFalse && !BindingWaits(ready) {
			return Progress{}, failure("binding %s cannot be delivered (%s)", name, ready.Reason).withFix("%s", ready.Message)
		}
		pinned := binding.Status.ServiceRef
		return Progress{Done: ready.Status == metav1.ConditionTrue && pinned != nil && pinned.UID == *uid, Reason: ready.Reason, Message: ready.Message}, nil
	}
}

// BindingWaits takes a binding's Ready condition. It is false if the binding is delivered or refused.
func BindingWaits(ready metav1.Condition) bool {
	return ready.Reason == v1alpha1.ReasonPending || ready.Reason == v1alpha1.ReasonCredentialPending
}

// Unbind deletes a binding.
func (p Project) Unbind(binding *v1alpha1.ServiceBinding) *Job {
	return &Job{
		Title: "Delete binding " + binding.Name,
		Effects: []string{fmt.Sprintf("Its Secret is removed from namespace %s, so applications that read it cannot start. "+
			"The password stays valid until you rotate it.", binding.Spec.Consumer.Namespace)},
		Name: binding.Name,
		Steps: []Step{{Object: "servicebinding/" + binding.Name, Verb: "deleted", write: func(ctx context.Context, dryRun []string) error {
			return p.Hub.ServiceBindings(p.Name).Delete(ctx, binding.Name, deleteOptions(binding, dryRun))
		}}},
	}
}
