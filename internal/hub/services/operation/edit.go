package operation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// An edit of a service's size becomes an operation that the hub makes. Only a change of the spec does: the
// deployment's status.observedSize is the spec that has been acted on, and a size that merely differs is left alone.

// sizeField is one number of a service's size.
type sizeField struct {
	path      string
	operation v1alpha1.OperationType
	// only returns the parameters with nothing but this field, and set copies it into others.
	only func(parameterSet) parameterSet
	set  func(into *parameterSet, from parameterSet)
}

var sizeFields = []sizeField{
	{
		"spec.storage.size", v1alpha1.OperationExpandStorage,
		func(p parameterSet) parameterSet { return parameterSet{Size: p.Size} }, func(into *parameterSet, from parameterSet) { into.Size = from.Size },
	},
	{
		"spec.topology.instances", v1alpha1.OperationScale,
		func(p parameterSet) parameterSet { return parameterSet{Instances: p.Instances} }, func(into *parameterSet, from parameterSet) { into.Instances = from.Instances },
	},
	{
		"spec.compute.cpu", v1alpha1.OperationResize,
		func(p parameterSet) parameterSet { return parameterSet{CPU: p.CPU} }, func(into *parameterSet, from parameterSet) { into.CPU = from.CPU },
	},
	{
		"spec.compute.memory", v1alpha1.OperationResize,
		func(p parameterSet) parameterSet { return parameterSet{Memory: p.Memory} }, func(into *parameterSet, from parameterSet) { into.Memory = from.Memory },
	},
}

func (f sizeField) isIn(p parameterSet) bool { return f.only(p) != parameterSet{} }

func (f sizeField) same(a, b parameterSet) bool {
	return equality.Semantic.DeepEqual(f.only(a), f.only(b))
}

// text is the field's value, which must be set.
func (f sizeField) text(p parameterSet) string {
	if p = f.only(p); p.Instances != nil {
		return strconv.Itoa(int(*p.Instances))
	}
	return cmp.Or(p.CPU, p.Memory, p.Size).String()
}

func fromRequested(size v1alpha1.RequestedSize) parameterSet {
	return parameterSet{Instances: size.Instances, CPU: size.CPU, Memory: size.Memory, Size: size.Storage}
}

func fromSize(size v1alpha1.ServiceSize) parameterSet {
	return parameterSet{Instances: &size.Instances, CPU: &size.CPU, Memory: &size.Memory, Size: &size.Storage}
}

// sizes are the four views of a service's size that an edit is judged by.
type sizes struct {
	// stated is in the spec now, and observed is the spec that the hub last acted on. A size that the spec leaves out is nil in them.
	stated, observed parameterSet
	// wanted is stated, completed from the plan. effective is what the deployment has.
	wanted, effective parameterSet
}

func sizesOf(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment) sizes {
	s := sizes{
		stated: fromRequested(deployment.Requested(service.Spec)),
		wanted: fromSize(catalog.SizeOf(service.Spec, d.Spec.Catalog.Plan)), effective: fromSize(d.Spec.Configuration.Size),
	}
	if s.stated.Size == nil && s.wanted.Size.Cmp(*s.effective.Size) < 0 {
		// Leaving the size out asks for no shrink.
		s.wanted.Size = s.effective.Size
	}
	if observed := d.Status.ObservedSize; observed != nil {
		s.observed = fromRequested(*observed)
		return s
	}
	// A deployment of release 0.1.0 has no observed size. There a stated size was the effective one, unless an operation had overtaken it.
	overtaken := fromRequested(v1alpha1.RequestedSize(ptr.Deref(d.Spec.Overrides, v1alpha1.SizeOverrides{})))
	s.observed = s.stated
	for _, f := range sizeFields {
		if f.isIn(s.stated) && !f.isIn(overtaken) {
			f.set(&s.observed, s.effective)
		}
	}
	return s
}

// editGeneration is the generation of the service that the hub made the operation for. It is 0 for anybody else's operation.
func editGeneration(o *Operation) int64 {
	generation, _ := strconv.ParseInt(o.Annotations[v1alpha1.AnnotationEditGeneration], 10, 64)
	return generation
}

// IsEdit reports whether the hub has made the operation for an edit of its service.
func IsEdit(o *Operation) bool { return editGeneration(o) > 0 }

// latestEdit returns the operation of a type that the hub made last for an edit, or nil.
func latestEdit(operations []*Operation, kind v1alpha1.OperationType) (latest *Operation) {
	for _, o := range operations {
		if IsEdit(o) && o.Spec.Type == kind && (latest == nil || editGeneration(o) > editGeneration(latest)) {
			latest = o
		}
	}
	return latest
}

// unmet reports whether an edit's operation, which may be nil, has changed nothing although nobody has called it off.
func unmet(o *Operation) bool {
	return o != nil && (dropped(o) || !o.Status.Phase.Final() && !underWay(o))
}

// dropped reports whether the hub has ended the operation without carrying it out. A restore of etcd does that to every unfinished one.
func dropped(o *Operation) bool {
	return unsuccessful(o) && (o.Status.Phase == v1alpha1.OperationRejected || o.Status.Reason == v1alpha1.ReasonHubRestored)
}

// unsuccessful reports whether an edit's operation was rejected or has failed, and has not been superseded since.
func unsuccessful(o *Operation) bool {
	return (o.Status.Phase == v1alpha1.OperationRejected || o.Status.Phase == v1alpha1.OperationFailed) &&
		!meta.IsStatusConditionTrue(o.Status.Conditions, v1alpha1.ConditionSuperseded)
}

// ObservedSize returns the size in the spec that the hub has last acted on, also for a deployment that has no record of it.
func ObservedSize(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment) v1alpha1.RequestedSize {
	observed := sizesOf(service, d).observed
	return v1alpha1.RequestedSize{Instances: observed.Instances, CPU: observed.CPU, Memory: observed.Memory, Storage: observed.Size}
}

// ForEdits returns the operations to create for what has changed in a service's size. Their names follow from the
// service's generation, so each is created once. Each also takes over what an earlier one of its type has not achieved.
func ForEdits(service *v1alpha1.ManagedService, d *v1alpha1.ServiceDeployment, operations []*Operation, runner protocol.InstanceStatus) (missing []*Operation) {
	s := sizesOf(service, d)
	for _, kind := range []v1alpha1.OperationType{v1alpha1.OperationExpandStorage, v1alpha1.OperationScale, v1alpha1.OperationResize} {
		var asked parameterSet
		earlier, edited := latestEdit(operations, kind), false
		for _, f := range sizeFields {
			changed := f.operation == kind && !f.same(s.stated, s.observed)
			edited = edited || changed
			if (changed || unmet(earlier) && f.isIn(parametersOf(earlier))) && !f.same(s.wanted, s.effective) {
				f.set(&asked, s.wanted)
			}
		}
		if edited && asked != (parameterSet{}) && (earlier == nil || editGeneration(earlier) != service.Generation) {
			missing = append(missing, newEdit(service, d.Spec, runner, kind, asked))
		}
	}
	return missing
}

func newEdit(service *v1alpha1.ManagedService, current deployment.Spec, runner protocol.InstanceStatus, kind v1alpha1.OperationType, asked parameterSet) *Operation {
	generation := strconv.FormatInt(service.Generation, 10)
	// The digest keeps the name from meeting an operation of an earlier service of this name.
	name := fmt.Sprintf("%s-%s-%s-%s", service.Name, strings.ToLower(string(kind)), generation, shortDigest(string(service.UID))[:5])
	window, maintenance := v1alpha1.WindowImmediate, service.Spec.Maintenance
	correction := runner.Engine != nil && slices.Contains(definitions[kind].cures, runner.Engine.Ready.Reason)
	if kind == v1alpha1.OperationResize && !maintenance.ApplyImmediately && !correction && cmp.Or(maintenance.Window, current.Catalog.Plan.Maintenance) != nil {
		window = v1alpha1.WindowNextPlanWindow
	}
	return &Operation{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: service.Namespace, Annotations: map[string]string{v1alpha1.AnnotationEditGeneration: generation}},
		Spec: v1alpha1.ServiceOperationSpec{
			ServiceRef: v1alpha1.NameReference{Name: service.Name}, ServiceUID: service.UID, Type: kind, IdempotencyKey: name,
			Parameters: asked.DeepCopy(), Execution: v1alpha1.OperationExecution{Window: window},
		},
	}
}

// stillWanted cancels an edit's operation that a later edit, autoGrow or a later operation on the same
// size has overtaken. Otherwise a Resize that waits for its window could undo an urgent one.
func (in Inputs) stillWanted(o *Operation) *transition {
	if !IsEdit(o) || in.Deployment == nil {
		return nil
	}
	asked, wanted := parametersOf(o), fromSize(catalog.SizeOf(in.Service.Spec, in.Deployment.Catalog.Plan))
	if !agrees(asked, wanted) || editGeneration(cmp.Or(latestEdit(in.Operations, o.Spec.Type), o)) > editGeneration(o) {
		return to(v1alpha1.OperationCancelled, v1alpha1.ReasonSuperseded, "The service has been edited again, and this operation changed nothing.")
	}
	if storage := in.Service.Spec.Storage; asked.Size != nil && storage != nil && storage.AutoGrow != nil && asked.Size.Cmp(in.Deployment.Configuration.Size.Storage) < 0 {
		return to(v1alpha1.OperationCancelled, v1alpha1.ReasonSuperseded, "The volumes grow by themselves, and are larger than that already.")
	}
	for _, other := range in.Operations {
		overlaps := slices.ContainsFunc(sizeFields, func(f sizeField) bool { return f.isIn(asked) && f.isIn(parametersOf(other)) })
		if overlaps && other.Status.StartedAt != nil && other.CreationTimestamp.After(o.CreationTimestamp.Time) {
			return to(v1alpha1.OperationCancelled, v1alpha1.ReasonSuperseded, "The operation %s has taken the place of this one, which changed nothing.", other.Name)
		}
	}
	return nil
}

// agrees reports whether a size has every value that was asked.
func agrees(asked, size parameterSet) bool {
	return !slices.ContainsFunc(sizeFields, func(f sizeField) bool { return f.isIn(asked) && !f.same(asked, size) })
}

// maxFinishedEdits bounds the operations that a Project can make the hub store by editing one service. Its limits do not count the hub's writes.
const maxFinishedEdits = 3

// Surplus reports whether a finished edit's operation has too many successors to be kept.
func Surplus(o *Operation, operations []*Operation) bool {
	var later int
	for _, other := range operations {
		if other.Spec.Type == o.Spec.Type && editGeneration(other) > editGeneration(o) {
			later++
		}
	}
	return IsEdit(o) && later >= maxFinishedEdits
}

// ExplainsSpec reports whether the operation is the record of why its service's latest edit was not carried out. That outlives its retention.
func ExplainsSpec(o *Operation, operations []*Operation) bool {
	return unsuccessful(o) && latestEdit(operations, o.Spec.Type) == o
}
