// Package binding decides which of a service's bindings are delivered, and what each is told. It is pure.
package binding

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Inputs are what is known of the service that some bindings are for.
type Inputs struct {
	// Service is the zero value if it does not exist. Replaced then says that another has its name.
	Service  v1alpha1.Incarnation
	Replaced bool
	// Deployment is nil unless the service is placed and not ending.
	Deployment *deployment.Spec
	// Runner is nil while its record cannot be read.
	Runner *protocol.InstanceStatus
	// OldRunner means that the runner has reported, and cannot hand a Secret from one service to another.
	OldRunner bool
	// Leaving are the Project's bindings that were pointed at another service, which has yet to fill their Secret.
	Leaving []types.UID
	// Incomplete means that some of the Project's bindings are unreadable, and so may be missing from those to decide on.
	Incomplete bool
	Now        time.Time
}

// InputsOf describes a placement. replaced says that its service is gone and another has the name.
func InputsOf(s placement.State, replaced bool) Inputs {
	in := Inputs{Replaced: replaced, OldRunner: s.OldRunner, Now: s.Now}
	if s.Service != nil {
		in.Service = v1alpha1.Incarnation{Name: s.Service.Name, UID: s.Service.UID}
	}
	if s.Active() && s.Deployment != nil && !s.Ending() {
		in.Deployment = &s.Deployment.Spec
	}
	if s.Instance.StatusPresence == observed.Present {
		in.Runner = &s.Instance.Status
	}
	return in
}

// Secrets are those that the runner should keep.
type Secrets struct {
	Bound []v1alpha1.DeployedBinding
	// Forgotten were in the cluster at an adoption or a restore of the hub's etcd, and no ServiceBinding has taken them over.
	Forgotten []v1alpha1.DeployedBinding
}

// kept are the Secrets that stay although none of the bindings asks for them.
func (in Inputs) kept(bindings []*v1alpha1.ServiceBinding) (secrets Secrets) {
	if in.Deployment == nil {
		return secrets
	}
	secrets.Forgotten = slices.Clone(in.Deployment.ForgottenBindings)
	for _, delivered := range in.Deployment.Bindings {
		asked := slices.ContainsFunc(bindings, func(b *v1alpha1.ServiceBinding) bool { return b.UID == delivered.UID })
		if !asked && (in.Incomplete || slices.Contains(in.Leaving, delivered.UID)) {
			secrets.Bound = append(secrets.Bound, delivered)
		}
	}
	return secrets
}

// Moving reports whether a binding has been pointed at another service, and has no Secret from that one yet.
func Moving(b *v1alpha1.ServiceBinding) bool {
	return b.Status.RetargetedGeneration > 0 && (b.Status.ObservedGeneration < b.Status.RetargetedGeneration || b.Status.SecretRef == nil)
}

// Decision is what becomes of one binding.
type Decision struct {
	Binding *v1alpha1.ServiceBinding
	Status  v1alpha1.ServiceBindingStatus
}

// Decide returns the Secrets that the runner should keep, and each binding's status.
// Bindings that are deployed already are decided first, so that a new one cannot take their Secret or their place.
func Decide(bindings []*v1alpha1.ServiceBinding, in Inputs) (secrets Secrets, decisions []Decision) {
	secrets = in.kept(bindings)
	newcomer := func(b *v1alpha1.ServiceBinding) int {
		if in.Deployment != nil && slices.Contains(in.Deployment.Bindings, deployed(b)) {
			return 0
		}
		return 1
	}
	for _, b := range slices.SortedFunc(slices.Values(bindings), func(a, b *v1alpha1.ServiceBinding) int {
		return cmp.Or(newcomer(a)-newcomer(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}) {
		// A binding takes over a forgotten Secret that was its own, or has the content which it asks for.
		others := slices.DeleteFunc(slices.Clone(secrets.Forgotten), func(forgotten v1alpha1.DeployedBinding) bool {
			own := forgotten.UID == b.UID
			forgotten.UID, forgotten.RetargetedGeneration = b.UID, b.Status.RetargetedGeneration
			return own || forgotten == deployed(b)
		})
		refused := in.check(b, Secrets{Bound: secrets.Bound, Forgotten: others})
		if refused == nil {
			secrets = Secrets{Bound: append(secrets.Bound, deployed(b)), Forgotten: others}
		}
		decisions = append(decisions, Decision{b, in.status(b, refused)})
	}
	slices.SortFunc(secrets.Bound, func(a, b v1alpha1.DeployedBinding) int { return cmp.Compare(a.UID, b.UID) })
	return secrets, decisions
}

func deployed(b *v1alpha1.ServiceBinding) v1alpha1.DeployedBinding {
	return v1alpha1.DeployedBinding{
		UID: b.UID, Role: b.Spec.Role, Endpoint: b.Spec.Delivery.EndpointName, RetargetedGeneration: b.Status.RetargetedGeneration,
		Secret: v1alpha1.SecretReference{Namespace: b.Spec.Consumer.Namespace, Name: cmp.Or(b.Spec.Delivery.SecretName, b.Name)},
	}
}

func (in Inputs) check(b *v1alpha1.ServiceBinding, others Secrets) *refusal.Refusal {
	service, secret := b.Spec.ServiceRef.Name, deployed(b).Secret
	hasSecret := func(other v1alpha1.DeployedBinding) bool { return other.Secret == secret }
	switch {
	case in.Replaced:
		return refusal.New(v1alpha1.ReasonServiceIdentityChanged, "The binding is pinned to another service named %s than the one that exists. "+
			"Set spec.serviceUID to that one's UID, or create the binding anew.", service)
	case in.Service.UID == "":
		return refusal.New(v1alpha1.ReasonCredentialPending, "The service %s does not exist.", service)
	case in.Deployment == nil:
		return refusal.New(v1alpha1.ReasonCredentialPending, "The service %s has no managed instance. See: kubectl get managedservice %[1]s", service)
	case !slices.Contains(deployment.Roles(*in.Deployment), b.Spec.Role):
		return refusal.New(v1alpha1.ReasonParameterSchemaRejected, "spec.role must be one of %v for this service.", deployment.Roles(*in.Deployment))
	case !in.hasEndpoint(b):
		return refusal.New(v1alpha1.ReasonParameterSchemaRejected, "The service has no endpoint %s. Leave spec.delivery.endpointName out.", b.Spec.Delivery.EndpointName)
	case family.ReservedNamespace(secret.Namespace):
		return refusal.New(v1alpha1.ReasonConsumerNamespaceRejected, "The namespace %s belongs to the system. Choose one of your own.", secret.Namespace)
	case slices.ContainsFunc(others.Bound, hasSecret):
		return conflict(secret)
	case slices.ContainsFunc(others.Forgotten, hasSecret):
		forgotten := others.Forgotten[slices.IndexFunc(others.Forgotten, hasSecret)]
		return refusal.New(v1alpha1.ReasonSecretConflict, "The Secret %s/%s belongs to a binding from before an adoption or a restore of the hub. "+
			"Create that binding again, with the role %s and the endpoint %s, or set spec.delivery.secretName.", secret.Namespace, secret.Name, forgotten.Role, forgotten.Endpoint)
	case len(others.Bound)+len(others.Forgotten) >= protocol.MaxBindings:
		return refusal.New(v1alpha1.ReasonBindingLimitReached, "A service takes at most %d bindings. Delete one.", protocol.MaxBindings)
	default:
		return nil
	}
}

func (in Inputs) hasEndpoint(b *v1alpha1.ServiceBinding) bool {
	_, exists := deployment.Family(*in.Deployment).Endpoint(b.Spec.Delivery.EndpointName)
	return exists
}

func conflict(secret v1alpha1.SecretReference) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonSecretConflict,
		"The Secret %s/%s is somebody else's, and is not overwritten. Delete it, or set spec.delivery.secretName.", secret.Namespace, secret.Name)
}

func (in Inputs) status(b *v1alpha1.ServiceBinding, refused *refusal.Refusal) v1alpha1.ServiceBindingStatus {
	status := *b.Status.DeepCopy()
	// While the cluster cannot be read, the Secret is presumably still there, so the status stays.
	if refused == nil && in.Runner == nil && status.ObservedGeneration == b.Generation && status.SecretRef != nil {
		return status
	}
	status.ObservedGeneration, status.SecretRef, status.CredentialVersion = b.Generation, nil, 0
	if in.Service.UID != "" {
		status.ServiceRef = &in.Service
	}
	wanted := deployed(b)
	if refused == nil {
		status.CredentialVersion, refused = in.delivery(wanted)
	}

	ready := refused.Condition(v1alpha1.ConditionReady, v1alpha1.ReasonCredentialDelivered, "The Secret is in place.")
	ready.ObservedGeneration, ready.LastTransitionTime = b.Generation, metav1.Time{Time: in.Now}
	if refused == nil {
		status.SecretRef = &wanted.Secret
		if endpoint, _ := deployment.Family(*in.Deployment).Endpoint(wanted.Endpoint); endpoint.StandbysOnly && in.Deployment.Configuration.Size.Instances == 1 {
			ready.Message += " Its host answers only once the service has a standby."
		}
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	if refused != nil && refused.Reason == v1alpha1.ReasonCredentialPending {
		refused = nil
	}
	refusal.SetStalled(&status.Conditions, refused, b.Generation, in.Now)
	return status
}

func (in Inputs) delivery(b v1alpha1.DeployedBinding) (version int64, waiting *refusal.Refusal) {
	var reported protocol.BindingStatus
	if in.Runner != nil {
		reported, _ = in.Runner.Binding(deployment.Binding(b))
	}
	if reported.Delivered.OK {
		return min(reported.Version, deployment.Credential(*in.Deployment, b.Role).Version), nil
	}
	if in.OldRunner && b.RetargetedGeneration > 0 {
		return 0, refusal.New(v1alpha1.ReasonCredentialPending, "The cluster's runner cannot move a binding until it has been upgraded. Ask an operator, or delete the binding and create it again.")
	}
	switch namespace := b.Secret.Namespace; reported.Delivered.Reason {
	case protocol.ReasonSecretConflict:
		return 0, conflict(b.Secret)
	case protocol.ReasonNamespaceConflict:
		return 0, refusal.New(v1alpha1.ReasonConsumerNamespaceRejected, "The namespace %s holds a managed instance. Choose one of your own.", namespace)
	case protocol.ReasonNamespaceMissing:
		return 0, refusal.New(v1alpha1.ReasonCredentialPending, "The namespace does not exist. In the tenant cluster, run: kubectl create namespace %s", namespace)
	case "", protocol.ReasonPasswordPending:
		return 0, refusal.New(v1alpha1.ReasonCredentialPending, "The Secret is delivered once the service's instance runs and its data plane is Active.")
	default:
		return 0, refusal.New(v1alpha1.ReasonCredentialPending, "The cluster refuses the Secret. Check the quotas and policies of namespace %s.", namespace)
	}
}
