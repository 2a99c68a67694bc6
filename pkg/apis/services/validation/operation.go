package validation

import (
	"cmp"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

const (
	// MaxIdempotencyKey is the length of the longest key.
	MaxIdempotencyKey = 128
	maxImageName      = 512
)

// fullVersionPattern has room for every family. The hub compares the version with the plan's images later.
var fullVersionPattern = regexp.MustCompile(`^[1-9][0-9]{0,3}(\.[0-9]{1,6}){1,2}$`)

// Operation checks the form of a ServiceOperation. Whether it suits its service is told in its status.
func Operation(o *v1alpha1.ServiceOperation) field.ErrorList {
	spec, key, restore := o.Spec, specPath.Child("idempotencyKey"), specPath.Child("restore")
	restores := spec.Type == v1alpha1.OperationRestoreToNew
	return slices.Concat(
		ifSet(annotationsPath.Key(v1alpha1.AnnotationCancel), o.Annotations[v1alpha1.AnnotationCancel], oneOf("true", "false")),
		ifSet(annotationsPath.Key(v1alpha1.AnnotationApproved), o.Annotations[v1alpha1.AnnotationApproved], oneOf("true", "false")),
		reference(specPath.Child("serviceRef"), spec.ServiceRef),
		ifSet(specPath.Child("serviceUID"), spec.ServiceUID, uid),
		operationType(specPath.Child("type"), spec.Type),
		require(len(spec.IdempotencyKey) <= MaxIdempotencyKey, field.TooLong(key, "", MaxIdempotencyKey)),
		ifPresent(specPath.Child("parameters"), spec.Parameters, operationParameters),
		require(!restores || spec.Restore != nil, field.Required(restore, "name the new service in target.name")),
		require(restores || spec.Restore == nil, field.Forbidden(restore, "is for RestoreToNew only; RestoreInPlace and VerifyBackup take spec.parameters")),
		ifPresent(restore, spec.Restore, restoreRequest),
		oneOf(v1alpha1.WindowImmediate, v1alpha1.WindowNextPlanWindow)(specPath.Child("execution", "window"), spec.Execution.Window),
		conditions(o.Status.Conditions),
	)
}

func operationParameters(path *field.Path, p v1alpha1.OperationParameters) field.ErrorList {
	return slices.Concat(
		ifPresent(path.Child("instances"), p.Instances, instances),
		ifPresent(path.Child("cpu"), p.CPU, cores),
		ifPresent(path.Child("memory"), p.Memory, bytes),
		ifPresent(path.Child("size"), p.Size, bytes),
		ifSet(path.Child("role"), p.Role, labelName),
		require(len(p.ImageName) <= maxImageName, field.TooLong(path.Child("imageName"), "", maxImageName)),
		ifSet(path.Child("targetInstance"), p.TargetInstance, labelName),
		ifSet(path.Child("engineUID"), p.EngineUID, uid),
		require(len(p.BackupID) <= utilvalidation.DNS1123SubdomainMaxLength, field.TooLong(path.Child("backupID"), "", utilvalidation.DNS1123SubdomainMaxLength)),
		ifPresent(path.Child("targetTime"), p.TargetTime, wholeSeconds),
	)
}

func backupReference(path *field.Path, ref v1alpha1.BackupReference) field.ErrorList {
	return slices.Concat(objectName(path.Child("name"), ref.Name), ifSet(path.Child("uid"), ref.UID, uid))
}

func wholeSeconds(path *field.Path, t metav1.Time) field.ErrorList {
	return require(t.Nanosecond() == 0, field.Invalid(path, field.OmitValueType{}, "must be in whole seconds"))
}

func restoreRequest(path *field.Path, r v1alpha1.RestoreRequest) field.ErrorList {
	target, at := r.Target, path.Child("target")
	return slices.Concat(
		ifSet(path.Child("backupRef"), r.BackupRef, backupReference),
		ifPresent(path.Child("targetTime"), r.TargetTime, wholeSeconds),
		named(at.Child("name"), target.Name, utilvalidation.IsDNS1035Label),
		require(len(target.Name) <= maxServiceName, field.TooLong(at.Child("name"), "", maxServiceName)),
		ifSet(at.Child("planRef"), target.PlanRef, reference),
		require(target.EngineVersion == "" || fullVersionPattern.MatchString(target.EngineVersion),
			field.Invalid(at.Child("engineVersion"), target.EngineVersion, `must be a full release, such as "17.6"`)),
		placement(at.Child("placement"), target.Placement),
		reference(at.Child("connectivity", "classRef"), target.Connectivity.ClassRef),
		requestedSize(at, v1alpha1.ManagedServiceSpec{Topology: target.Topology, Compute: target.Compute, Storage: target.Storage}),
		require(parameters.IsObject(target.Parameters), field.Invalid(at.Child("parameters"), field.OmitValueType{}, "must be an object")),
	)
}

// OperationUpdate keeps the request as it was made, except that a missing serviceUID can be set, and a result as it was reached.
func OperationUpdate(o, old *v1alpha1.ServiceOperation) field.ErrorList {
	request := old.Spec
	request.ServiceUID = cmp.Or(request.ServiceUID, o.Spec.ServiceUID)
	return slices.Concat(
		unchanged(specPath, o.Spec, request, "create another operation"),
		require(!old.Status.Phase.Final() || o.Status.Phase == old.Status.Phase, field.Forbidden(statusPath.Child("phase"), "is final")),
	)
}
