package operation

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// The operations in this file change the engine's configuration: its size or its image.

func applySize(spec *deployment.Spec, o *Operation, _ time.Time) {
	asked := parametersOf(o)
	deployment.Resize(spec, v1alpha1.SizeOverrides{Instances: asked.Instances, CPU: asked.CPU, Memory: asked.Memory, Storage: asked.Size})
}

func applyImage(spec *deployment.Spec, o *Operation, _ time.Time) {
	spec.Configuration.Image = parametersOf(o).ImageName
}

// asParameters turns the field names in the catalog's messages, which are a service's, into an operation's.
var asParameters = strings.NewReplacer("spec.topology.", "spec.parameters.", "spec.compute.", "spec.parameters.", "spec.storage.size", "spec.parameters.size")

func checkConfiguration(in Inputs, o *Operation, next v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	current := in.Deployment.Configuration
	major := catalog.MajorOf(in.Deployment.Catalog, next.Image)
	growth := next.Size.Storage.Cmp(current.Size.Storage)
	var beyondPlan []*refusal.Refusal
	for _, refused := range catalog.CheckSize(next.Size, *in.Plan).Each() {
		beyondPlan = append(beyondPlan, refusal.New(v1alpha1.ReasonPlanLimitExceeded, "%s", fieldNames(o, refused.Message)))
	}
	return refusal.All(
		refusal.Unless(!equality.Semantic.DeepEqual(next, current), v1alpha1.ReasonNoChange, "The service has that already; see its status.effectiveConfiguration."),
		cmp.Or(
			refusal.Unless(major == "" || major == current.EngineVersion, v1alpha1.ReasonMajorVersionChange,
				"The image must be of major version %s. For a higher one, use MajorUpgrade.", current.EngineVersion),
			refusal.Unless(next.Image == current.Image || slices.Contains(in.Plan.AllowedImages, next.Image) || in.goesBack(o), v1alpha1.ReasonImageNotAllowed,
				"spec.parameters.imageName must be one of %v. For a newer one, ask an operator to let the service adopt the catalog.", in.Plan.AllowedImages),
		),
		refusal.All(beyondPlan...),
		in.checkAskedFit(o, next),
		refusal.Unless(growth == 0 || in.Expands, v1alpha1.ReasonStorageNotExpandable,
			"The storage class %s cannot grow a volume. Restore into a larger service instead.", current.Size.StorageClass),
	)
}

// fieldNames takes a message that names a service's fields, which is right as it is for an edit.
func fieldNames(o *Operation, message string) string {
	if IsEdit(o) {
		return message
	}
	return asParameters.Replace(message)
}

func checkExpansion(in Inputs, o *Operation, next v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	current := in.Deployment.Configuration.Size.Storage
	return cmp.Or(
		refusal.Unless(parametersOf(o).Size.Cmp(current) >= 0, v1alpha1.ReasonInvalidParameters,
			"A volume cannot shrink: %s must be at least %s. For a smaller one, use RestoreToNew.", fieldNames(o, "spec.storage.size"), current.String()),
		checkConfiguration(in, o, next),
	)
}

// checkAskedFit lets an edit change the size and the parameters together, although the parameters may have to wait for the window too.
func (in Inputs) checkAskedFit(o *Operation, next v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	spec := *in.Deployment
	if !IsEdit(o) {
		return checkFit(spec, next)
	}
	spec.Parameters = in.Service.Spec.Parameters
	refused := checkFit(spec, next)
	if refused != nil {
		refused.Reason = v1alpha1.ReasonParameterSchemaRejected
	}
	return refused
}

// parametersFit keeps an edit of the size behind that of the parameters which makes room for it.
func (in Inputs) parametersFit(o *Operation) *transition {
	if !IsEdit(o) || checkFit(*in.Deployment, Apply(*in.Deployment, o, in.Now).Configuration) == nil {
		return nil
	}
	if opens := deployment.RestartAt(*in.Deployment, in.Service.Spec, in.Runner, in.Now); !opens.IsZero() && !in.Service.Spec.Maintenance.ApplyImmediately {
		return wait(refusal.New(v1alpha1.ReasonAwaitingMaintenanceWindow, "The %s follows the edit of spec.parameters, in the maintenance window at %s.", o.Spec.Type, opens.Format(time.RFC3339)))
	}
	return wait(refusal.New(v1alpha1.ReasonOperationConflict, "The %s starts when the edit of spec.parameters has been accepted.", o.Spec.Type))
}

// checkFit refuses a size that the service's parameters do not fit. It lets through one that they did not fit before either, which may be a step towards a cure.
func checkFit(current deployment.Spec, next v1alpha1.EffectiveConfiguration) *refusal.Refusal {
	values, _ := parameters.Parse(current.Parameters)
	refused := catalog.CheckFit(values, next, current.Catalog.Class)
	if refused == nil || catalog.CheckFit(values, current.Configuration, current.Catalog.Class) != nil && next.Size.Memory.Cmp(current.Configuration.Size.Memory) >= 0 {
		return nil
	}
	return refusal.New(v1alpha1.ReasonInvalidParameters, "The service's parameters do not fit that size, so edit them first: its %s", refused.Message)
}

// isInForce reports whether the configuration still has all that the operation asked for.
func isInForce(o *Operation, config v1alpha1.EffectiveConfiguration) bool {
	asked, size := parametersOf(o), config.Size
	return ptr.Deref(asked.Instances, size.Instances) == size.Instances && cmp.Or(asked.ImageName, config.Image) == config.Image &&
		size.CPU.Equal(ptr.Deref(asked.CPU, size.CPU)) && size.Memory.Equal(ptr.Deref(asked.Memory, size.Memory))
}

func rolloutOutcome(in Inputs, o *Operation) *transition {
	engine, config := in.currentEngine(), in.Deployment.Configuration
	if !isInForce(o, config) {
		return fail(v1alpha1.ReasonSuperseded, "A later change took the place of this one before it had finished. See the service's status.effectiveConfiguration.")
	}
	if refused := in.refusedByCluster("Undo it with another " + string(o.Spec.Type) + "."); refused != nil || engine == nil {
		return refused
	}
	if !engine.Ready.OK || !engine.Connectivity.OK || engine.ReadyInstances != config.Size.Instances || engine.Version != deployment.Family(*in.Deployment).ImageVersion(config.Image) {
		return nil
	}
	return succeed("Every instance is ready and has taken on the change.")
}

func expansionOutcome(in Inputs, o *Operation) *transition {
	engine := in.currentEngine()
	if refused := in.refusedByCluster("The new size stays asked for, and is applied once the cluster takes it."); refused != nil || engine == nil {
		return refused
	}
	if engine.StorageBytes < parametersOf(o).Size.Value() || engine.Ready.Reason == protocol.ReasonDiskFull {
		return nil
	}
	return succeed("Every volume in service has grown. That of a standby that is down follows when it is back.")
}

// currentEngine is nil until the runner has observed the engine under the current revision.
func (in Inputs) currentEngine() *protocol.Engine {
	if in.Runner.AppliedRevision != in.Deployment.Revision {
		return nil
	}
	return in.Runner.Engine
}

// refusedByCluster fails an operation if the cluster has refused the current instruction, and not an earlier one.
func (in Inputs) refusedByCluster(remedy string) *transition {
	if in.Runner.AcceptedSequence != in.Deployment.Sequence || in.Runner.Waiting != protocol.ReasonAdmissionDenied {
		return nil
	}
	return fail(v1alpha1.ReasonAdapterFailed, "The cluster refused the change; see the service's condition Reconciled. %s", remedy)
}
