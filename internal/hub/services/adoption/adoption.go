// Package adoption decides whether a waiting service may take a retained instance back, and with which deployment. It is pure.
package adoption

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/hub/services/placement"
	"github.com/servicehub/servicehub/internal/program/observed"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Asked returns the disposition that a service asks to adopt. It also takes the name as kubectl prints it, after its kind.
func Asked(service *v1alpha1.ManagedService) (disposition string, asked bool) {
	unplaced := service.Status.DataPlane == "" && service.DeletionTimestamp == nil
	return path.Base(strings.TrimSpace(service.Annotations[v1alpha1.AnnotationAdopt])), unplaced && metav1.HasAnnotation(service.ObjectMeta, v1alpha1.AnnotationAdopt)
}

// Input is all that an adoption depends on.
type Input struct {
	Service    *v1alpha1.ManagedService
	ProjectUID types.UID
	// Predecessor is the disposition that the service names, and Plane is its plane. Each is nil if there is none.
	Predecessor *v1alpha1.ServiceDisposition
	Plane       *v1alpha1.ServiceDataPlane
	// Catalog is the current one of the predecessor's plan.
	Catalog catalog.Entries
	// Dispositions counts the Project's.
	Dispositions int
	// Cluster is nil unless the hub watches it under the predecessor's binding, and has read its own instructions there.
	Cluster *Cluster
	Now     time.Time
}

// Cluster is what the hub has read in the instance's cluster.
type Cluster struct {
	// Recovers is the runner's protocol.Report.Recovers.
	Recovers bool
	// Instruction is nil unless the cluster holds one for the instance that a current key has signed.
	Instruction *protocol.Instruction
	// AcceptedSequence is from the runner's record.
	AcceptedSequence int64
}

// Plan returns the deployment with which the service would continue the instance, or why it cannot. Confirm comes after it.
func Plan(in Input) (deployment.Spec, *refusal.Refusal) {
	if refused := checkPredecessor(in); refused != nil {
		return deployment.Spec{}, refused
	}
	last, unknown := lastDeployment(in)
	if refused := cmp.Or(checkPlacement(in.Service.Spec, in.Predecessor.Spec), checkRegistration(in), unknown); refused != nil {
		return deployment.Spec{}, refused
	}
	next, refused := continued(last, in)
	return next, cmp.Or(refused, checkCluster(in, last.Catalog.Class.Family), placement.BelowDispositionLimit(in.Dispositions))
}

// Confirm takes the hub's own read of the instance's namespace.
func Confirm(namespace observed.Presence, placement v1alpha1.ServiceDispositionSpec) *refusal.Refusal {
	switch namespace {
	case observed.Present:
		return nil
	case observed.Absent:
		return refuse("The namespace %s is gone from cluster %s, or is being deleted. Restore a backup instead.", placement.InstanceNamespace, placement.Cluster.Name)
	default:
		return Pending("the hub has read the instance's namespace")
	}
}

// Pending is the refusal of an adoption that needs nothing from the user.
func Pending(until string) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonAdoptionPending, "The instance is adopted once %s.", until)
}

func refuse(format string, args ...any) *refusal.Refusal {
	return refusal.New(v1alpha1.ReasonAdoptionRefused, format, args...)
}

// checkPredecessor gives the same answer for another Project's disposition as for a missing one.
func checkPredecessor(in Input) *refusal.Refusal {
	d, service := in.Predecessor, in.Service
	list := "kubectl get dispositions -n " + service.Namespace + " --field-selector spec.service.name=" + service.Name
	switch {
	case d == nil || d.Spec.Project != v1alpha1.Incarnation{Name: service.Namespace, UID: in.ProjectUID}:
		return refuse("The annotation %s names no disposition of this Project. Take the held one from: %s", v1alpha1.AnnotationAdopt, list)
	case d.Spec.Service.Name != service.Name:
		return refuse("metadata.name must be %s, the name that %s holds. Create the service again under that name.", d.Spec.Service.Name, d.Name)
	case d.Status.Outcome == v1alpha1.OutcomeActive:
		return Pending("the earlier service has been detached")
	case !d.Status.Unresolved():
		return refuse("%s holds no instance any more. Name the held one from: %s. Or remove the annotation %s, and the service starts empty once the name is free.",
			d.Name, list, v1alpha1.AnnotationAdopt)
	default:
		return nil
	}
}

func checkRegistration(in Input) *refusal.Refusal {
	spec := in.Predecessor.Spec
	if in.Plane == nil || in.Plane.DeletionTimestamp != nil || in.Plane.Status.Registration.Phase != v1alpha1.RegistrationActive {
		return refusal.New(v1alpha1.ReasonClusterNotEligible, "The instance is adopted once cluster %s is Active. See: kubectl get dataplane %s -o yaml", spec.Cluster.Name, spec.DataPlane)
	}
	if binding := in.Plane.Status.Registration.Binding; binding == nil || *binding != spec.Binding {
		return refuse("Cluster %s has been rebuilt since the instance was placed, so the hub cannot tell that it is the same instance. Restore a backup instead.", spec.Cluster.Name)
	}
	return nil
}

func checkCluster(in Input, family string) *refusal.Refusal {
	switch {
	case !slices.Contains(in.Plane.Spec.Families, family):
		return refusal.New(v1alpha1.ReasonFamilyNotQualified, "Cluster %s does not serve %s. Both its grant and its annotation %s must list that family.",
			in.Plane.Spec.Source.Name, family, v1alpha1.AnnotationFamilies)
	case in.Cluster == nil:
		return unwatched()
	case !in.Cluster.Recovers:
		return Pending("the cluster's runner has been upgraded. Ask an operator")
	default:
		return nil
	}
}

func unwatched() *refusal.Refusal { return Pending("the cluster and its runner answer") }

// lastDeployment prefers the hub's record. That is missing for an instance which release 0.1.0 detached, and missing or outdated after a restore of etcd.
func lastDeployment(in Input) (deployment.Spec, *refusal.Refusal) {
	recorded, spec := in.Predecessor.Status.LastDeployment, in.Predecessor.Spec
	var signed *protocol.Instruction
	if in.Cluster != nil {
		signed = in.Cluster.Instruction
	}
	switch {
	case recorded != nil && (signed == nil || !deployment.Forgot(*recorded, *signed)):
		return *recorded.DeepCopy(), nil
	case in.Cluster == nil:
		return deployment.Spec{}, unwatched()
	case signed == nil:
		return deployment.Spec{}, refuse("Neither the hub nor cluster %s has a record of the instance's settings that the hub can verify. Copy the data out, as %s describes.",
			spec.Cluster.Name, in.Predecessor.Name)
	case recorded != nil:
		return deployment.FromInstruction(spec, recorded.Catalog, *signed, in.Now), nil
	case in.Catalog.Plan == nil || in.Catalog.Class == nil:
		return deployment.Spec{}, refuse("The instance's plan %s, or its class, no longer exists. Ask an operator to create it again; it may be disabled.", spec.Plan)
	default:
		return deployment.FromInstruction(spec, in.Catalog.Pinned(), *signed, in.Now), nil
	}
}

// continued returns the instance's deployment as the new service's. Nothing in it makes the engine restart.
func continued(last deployment.Spec, in Input) (deployment.Spec, *refusal.Refusal) {
	spec := in.Service.Spec
	if refused := cmp.Or(checkSize(spec, last.Configuration), checkParameters(spec, last)); refused != nil {
		return deployment.Spec{}, refused
	}
	last.Service.UID, last.Parameters, last.Overrides = in.Service.UID, spec.Parameters, overrides(spec, last)
	last.Deletion, last.BackupRequests, last.OutdatedGeneration = nil, nil, 0
	// The Secrets stay, and each binding takes its own over.
	last.Bindings, last.ForgottenBindings = nil, slices.Concat(last.Bindings, last.ForgottenBindings)
	deployment.WithdrawReplacement(&last)
	next, refused := deployment.Revise(last, spec, last.Catalog, deployment.Storage{}, in.Now)
	if refused != nil {
		return deployment.Spec{}, refuse("%s", refused.Message)
	}
	if in.Cluster != nil {
		next.Sequence = max(next.Sequence, in.Cluster.AcceptedSequence)
	}
	next.Sequence++
	next.Revision++
	next.Adoption = &v1alpha1.Adoption{InstanceUID: in.Predecessor.Spec.InstanceUID(), Sequence: next.Sequence}
	return next, nil
}
