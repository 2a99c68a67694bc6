package summary

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const maxAttention = 20

// attentionOrder puts a cause before its effects: a cluster's trouble is also that of its services.
var attentionOrder = []string{"DataPlane", "ManagedService", "ServiceOperation", "ServiceBinding", "Disposition"}

// records are what is stored under a Project's name. The planes and dispositions may include those of an earlier Project of that name.
type records struct {
	project      types.UID
	services     []*v1alpha1.ManagedService
	operations   []*v1alpha1.ServiceOperation
	bindings     []*v1alpha1.ServiceBinding
	planes       []*v1alpha1.ServiceDataPlane
	dispositions []*v1alpha1.ServiceDisposition
	// plan returns nil for a plan that does not exist.
	plan func(name string) *v1alpha1.ManagedServicePlan
}

// tally is a status that is being summed up.
type tally v1alpha1.ServiceProjectStatus

func sumUp(r records) v1alpha1.ServiceProjectStatus {
	var t tally
	for _, plane := range r.planes {
		if plane.Spec.Source.ProjectUID == r.project {
			t.addPlane(plane)
		}
	}
	for _, service := range r.services {
		t.Services++
		if meta.IsStatusConditionTrue(service.Status.Conditions, v1alpha1.ConditionReady) {
			t.ReadyServices++
		}
		t.note("ManagedService", service.Name, service.Name, service.Status.AttentionReason())
	}
	for _, o := range r.operations {
		if o.Status.Phase == v1alpha1.OperationAwaitingApproval {
			t.note("ServiceOperation", o.Name, o.Spec.ServiceRef.Name, o.Status.Reason)
		}
	}
	for _, b := range r.bindings {
		t.note("ServiceBinding", b.Name, b.Spec.ServiceRef.Name, bindingTrouble(b))
	}
	t.addDispositions(r)

	slices.SortFunc(t.Attention, func(a, b v1alpha1.Attention) int {
		return cmp.Or(cmp.Compare(slices.Index(attentionOrder, a.Kind), slices.Index(attentionOrder, b.Kind)), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Name, b.Name))
	})
	t.Attention = t.Attention[:min(len(t.Attention), maxAttention)]
	return v1alpha1.ServiceProjectStatus(t)
}

// note does nothing without a reason.
func (t *tally) note(kind, name, subject, reason string) {
	if reason != "" {
		t.AttentionCount++
		t.Attention = append(t.Attention, v1alpha1.Attention{Kind: kind, Name: name, Subject: subject, Reason: reason})
	}
}

func (t *tally) addPlane(plane *v1alpha1.ServiceDataPlane) {
	if phase := plane.Status.Registration.Phase; phase == v1alpha1.RegistrationRetired || phase == v1alpha1.RegistrationPlaneLost {
		return
	}
	t.Clusters++
	if plane.AcceptsServices() {
		t.AcceptingClusters++
	}
	if capacity := plane.Status.Capacity; capacity != nil {
		sum := ptr.Deref(t.Capacity, v1alpha1.Capacity{})
		t.Capacity = &v1alpha1.Capacity{Total: add(sum.Total, capacity.Total), Reserved: add(sum.Reserved, capacity.Reserved), Free: add(sum.Free, capacity.Free)}
	}
	t.note("DataPlane", plane.Name, plane.Spec.Source.Name, planeTrouble(plane))
}

func (t *tally) addDispositions(r records) {
	used := map[string]int32{}
	for _, d := range r.dispositions {
		if d.Spec.Project.UID != r.project || !d.Status.Held() {
			continue
		}
		if !d.Spec.Scratch {
			used[d.Spec.Plan]++
		}
		if d.Status.Unresolved() {
			t.Unresolved++
			t.note("Disposition", d.Name, d.Spec.Service.Name, string(d.Status.Outcome))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		slots := v1alpha1.PlanSlots{Name: name, Used: used[name]}
		if plan := r.plan(name); plan != nil {
			slots.Limit = plan.Spec.MaxInstancesPerProject
		}
		t.Plans = append(t.Plans, slots)
	}
}

// add changes neither argument, because both may belong to the cache.
func add(a, b v1alpha1.Resources) v1alpha1.Resources {
	sum := *a.DeepCopy()
	sum.CPU.Add(b.CPU)
	sum.Memory.Add(b.Memory)
	for _, amount := range b.Storage {
		if i := slices.IndexFunc(sum.Storage, func(s v1alpha1.StorageAmount) bool { return s.Class == amount.Class }); i >= 0 {
			sum.Storage[i].Size.Add(amount.Size)
		} else {
			sum.Storage = append(sum.Storage, *amount.DeepCopy())
		}
	}
	slices.SortFunc(sum.Storage, func(a, b v1alpha1.StorageAmount) int { return cmp.Compare(a.Class, b.Class) })
	return sum
}

// planeTrouble is empty for a plane that works, or whose first checks are still running.
func planeTrouble(plane *v1alpha1.ServiceDataPlane) string {
	switch registration := plane.Status.Registration; {
	case registration.Phase == v1alpha1.RegistrationActive && plane.Status.Ready && len(plane.Status.ReadyFamilies) > 0:
		return ""
	case registration.Phase == v1alpha1.RegistrationActive:
		return v1alpha1.ReasonDataPlaneDegraded
	case registration.Phase == v1alpha1.RegistrationRevoking:
		return v1alpha1.ReasonDataPlaneRevoking
	case registration.Reason == v1alpha1.ReasonChecksPending:
		return ""
	default:
		return registration.Reason
	}
}

func bindingTrouble(b *v1alpha1.ServiceBinding) string {
	ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.Status != metav1.ConditionFalse || ready.Reason == v1alpha1.ReasonPending || ready.Reason == v1alpha1.ReasonCredentialPending {
		return ""
	}
	return ready.Reason
}
