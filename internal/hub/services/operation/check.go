package operation

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/hub/controller/refusal"
	"github.com/servicehub/servicehub/internal/hub/services/catalog"
	"github.com/servicehub/servicehub/internal/hub/services/deployment"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

func checkParameters(o *Operation) *refusal.Refusal {
	asked := ptr.Deref(o.Spec.Parameters, v1alpha1.OperationParameters{})
	var own v1alpha1.OperationParameters
	takes, optional := "no parameters", false
	switch o.Spec.Type {
	case v1alpha1.OperationScale:
		own.Instances, takes = asked.Instances, "spec.parameters.instances alone"
	case v1alpha1.OperationResize:
		own.CPU, own.Memory, takes = asked.CPU, asked.Memory, "spec.parameters.cpu, memory or both"
	case v1alpha1.OperationExpandStorage:
		own.Size, takes = asked.Size, "spec.parameters.size alone"
	case v1alpha1.OperationMinorUpgrade:
		own.ImageName, takes = asked.ImageName, "spec.parameters.imageName alone"
	case v1alpha1.OperationRotateCredentials:
		own.Role, takes, optional = asked.Role, "spec.parameters.role or nothing", true
	case v1alpha1.OperationBackup, v1alpha1.OperationRestoreToNew:
		optional = true
	}
	if own != asked || (!optional && own == v1alpha1.OperationParameters{}) {
		return refusal.New(v1alpha1.ReasonInvalidParameters, "%s takes %s.", o.Spec.Type, takes)
	}
	return nil
}

// asParameters makes the catalog's words about a service fit an operation.
var asParameters = strings.NewReplacer("spec.topology.", "spec.parameters.", "spec.compute.", "spec.parameters.", "spec.storage.size", "spec.parameters.size")

// checkChange holds what the operation asks for against the running service and its plan.
func (w World) checkChange(o *Operation) *refusal.Refusal {
	current := w.Deployment.Configuration
	switch o.Spec.Type {
	case v1alpha1.OperationBackup:
		return unless(current.Backup != nil, v1alpha1.ReasonBackupNotConfigured, "The service has spec.parameters.backup.enabled set to false.")
	case v1alpha1.OperationRotateCredentials:
		roles := deployment.Roles(*w.Deployment)
		return unless(slices.Contains(roles, deployment.RotatedRole(o)), v1alpha1.ReasonInvalidParameters, "spec.parameters.role must be one of %v.", roles)
	default:
	}

	next := deployment.Operate(*w.Deployment, o, w.Now).Configuration
	major, _, _ := strings.Cut(protocol.ImageVersion(next.Image), ".")
	growth := next.Size.Storage.Cmp(current.Size.Storage)
	var beyondPlan *refusal.Refusal
	if refused := catalog.CheckSize(next.Size, *w.Plan); refused != nil {
		beyondPlan = refusal.New(v1alpha1.ReasonPlanLimitExceeded, "%s", asParameters.Replace(refused.Message))
	}
	return cmp.Or(
		unless(!equality.Semantic.DeepEqual(next, current), v1alpha1.ReasonNoChange, "The service has that already; see its status.effectiveConfiguration."),
		unless(growth >= 0, v1alpha1.ReasonInvalidParameters, "A volume cannot shrink: spec.parameters.size must be above %s.", current.Size.Storage.String()),
		unless(major == "" || major == current.EngineVersion, v1alpha1.ReasonMajorVersionChange, "The image must be of major version %s.", current.EngineVersion),
		unless(next.Image == current.Image || slices.Contains(w.Plan.AllowedImages, next.Image), v1alpha1.ReasonImageNotAllowed,
			"spec.parameters.imageName must be one of %v. For a newer one, ask an operator to let the service adopt the catalog.", w.Plan.AllowedImages),
		beyondPlan,
		unless(growth == 0 || w.Expands, v1alpha1.ReasonStorageNotExpandable,
			"The storage class %s cannot grow a volume. Restore into a larger service instead.", current.Size.StorageClass),
	)
}

func unless(ok bool, reason, format string, args ...any) *refusal.Refusal {
	if ok {
		return nil
	}
	return refusal.New(reason, format, args...)
}

// passing are the states that an engine leaves by itself.
var passing = []protocol.Reason{
	protocol.ReasonProvisioning, protocol.ReasonUpdating, protocol.ReasonFailingOver, protocol.ReasonReadFailed,
}

// cures are the troubles that each type may be the way out of, so that they do not refuse it.
var cures = map[v1alpha1.OperationType][]protocol.Reason{
	v1alpha1.OperationExpandStorage: {protocol.ReasonDiskFull, protocol.ReasonCrashLooping, protocol.ReasonEngineNotReady, protocol.ReasonEngineStuck},
	v1alpha1.OperationScale:         {protocol.ReasonUnschedulable},
	v1alpha1.OperationResize:        {protocol.ReasonUnschedulable, protocol.ReasonCrashLooping},
	v1alpha1.OperationMinorUpgrade:  {protocol.ReasonImagePullFailing, protocol.ReasonCrashLooping},
}

func (w World) engineFit(o *Operation) *step {
	engine := w.Runner.Engine
	// These two cannot undo a refused change, and would only queue behind it.
	queues := o.Spec.Type == v1alpha1.OperationBackup || o.Spec.Type == v1alpha1.OperationRotateCredentials
	switch {
	case queues && w.Runner.Waiting == protocol.ReasonAdmissionDenied:
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The cluster refuses the service's settings. See its condition Reconciled."))
	case engine == nil || slices.Contains(passing, engine.Ready.Reason):
		return wait(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The operation starts when the engine has settled."))
	case engine.Ready.Reason == protocol.ReasonHibernated:
		return reject(refusal.New(v1alpha1.ReasonClusterHibernated, "The engine was put to sleep in the cluster. Wake it, and try again."))
	case !engine.Ready.OK && !slices.Contains(cures[o.Spec.Type], engine.Ready.Reason):
		return reject(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The engine is not ready (%s). See the service's condition EngineReady.", engine.Ready.Reason))
	case o.Spec.Type != v1alpha1.OperationBackup:
		return nil
	case w.StoreTrouble != nil:
		return reject(refusal.New(v1alpha1.ReasonBackupPreflightFailed, "%s", w.StoreTrouble.Error()))
	case engine.Backup.Reason == protocol.ReasonArchivingFailing:
		return reject(refusal.New(v1alpha1.ReasonBackupPreflightFailed, "Archiving fails. See the service's condition BackupReady."))
	case !engine.Backup.OK && engine.Backup.Reason != protocol.ReasonBackupFailing:
		return wait(refusal.New(v1alpha1.ReasonClusterNotHealthy, "The backup starts when archiving has been confirmed."))
	default:
		return nil
	}
}
