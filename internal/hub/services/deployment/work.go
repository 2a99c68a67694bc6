package deployment

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

// Operate returns the deployment with an accepted operation's change. Doing that twice changes nothing more.
func Operate(current Spec, operation *v1alpha1.ServiceOperation, now time.Time) Spec {
	next := *current.DeepCopy()
	asked := ptr.Deref(operation.Spec.Parameters, v1alpha1.OperationParameters{})
	switch operation.Spec.Type {
	case v1alpha1.OperationScale, v1alpha1.OperationResize, v1alpha1.OperationExpandStorage:
		overrides, size := ptr.Deref(next.Overrides, v1alpha1.SizeOverrides{}), &next.Configuration.Size
		override(&overrides.Instances, &size.Instances, asked.Instances)
		override(&overrides.CPU, &size.CPU, asked.CPU)
		override(&overrides.Memory, &size.Memory, asked.Memory)
		override(&overrides.Storage, &size.Storage, asked.Size)
		next.Overrides = &overrides
	case v1alpha1.OperationMinorUpgrade:
		next.Configuration.Image = asked.ImageName
	case v1alpha1.OperationRotateCredentials:
		role := RotatedRole(operation)
		if last := Credential(current, role); last.Operation != operation.UID {
			next.Credentials = append(slices.DeleteFunc(next.Credentials, func(c v1alpha1.DeployedCredential) bool { return c.Role == role }),
				v1alpha1.DeployedCredential{Role: role, Version: last.Version + 1, Operation: operation.UID, RotatedAt: metav1.Time{Time: now}})
		}
	case v1alpha1.OperationBackup:
		if !slices.Contains(next.BackupRequests, operation.UID) {
			next.BackupRequests = append(next.BackupRequests, operation.UID)
		}
	case v1alpha1.OperationRestoreToNew:
	}
	return Numbered(current, next)
}

func override[T any](recorded **T, effective, asked *T) {
	if asked != nil {
		*recorded, *effective = asked, *asked
	}
}

// Numbered gives an edited deployment its numbers. Work that leaves the engine's
// configuration alone takes no new revision, so the service stays Ready meanwhile.
func Numbered(current, next Spec) Spec {
	same := equality.Semantic.DeepEqual
	if same(next, current) {
		return current
	}
	next.Sequence++
	if !same(next.Configuration, current.Configuration) || next.BackupMethod != current.BackupMethod {
		next.Revision++
	}
	return next
}

// RotatedRole is the role of a RotateCredentials.
func RotatedRole(operation *v1alpha1.ServiceOperation) string {
	if asked := operation.Spec.Parameters; asked != nil && asked.Role != "" {
		return asked.Role
	}
	return v1alpha1.RoleOwner
}

// Credential is the version that a role's password should have.
func Credential(spec Spec, role string) v1alpha1.DeployedCredential {
	if i := slices.IndexFunc(spec.Credentials, func(c v1alpha1.DeployedCredential) bool { return c.Role == role }); i >= 0 {
		return spec.Credentials[i]
	}
	return v1alpha1.DeployedCredential{Role: role, Version: 1}
}

// Roles are those that the instance has a password for.
func Roles(spec Spec) []string {
	if values, _ := parameters.Parse(spec.Parameters); values.IsFalse("readonlyRole") {
		return []string{v1alpha1.RoleOwner}
	}
	return []string{v1alpha1.RoleOwner, v1alpha1.RoleReadonly}
}

// overridden is a service's spec as its operations have left it.
func overridden(service v1alpha1.ManagedServiceSpec, o *v1alpha1.SizeOverrides) v1alpha1.ManagedServiceSpec {
	if o == nil {
		return service
	}
	topology := ptr.Deref(service.Topology, v1alpha1.Topology{})
	compute := ptr.Deref(service.Compute, v1alpha1.Compute{})
	storage := ptr.Deref(service.Storage, v1alpha1.Storage{})
	service.Topology = &v1alpha1.Topology{Instances: cmp.Or(o.Instances, topology.Instances)}
	service.Compute = &v1alpha1.Compute{CPU: cmp.Or(o.CPU, compute.CPU), Memory: cmp.Or(o.Memory, compute.Memory)}
	service.Storage = &v1alpha1.Storage{Size: cmp.Or(o.Storage, storage.Size), Class: storage.Class}
	return service
}

// ArchiveName is the instance's folder in the bucket. No two incarnations of a name share one.
func ArchiveName(service v1alpha1.Incarnation) string {
	return service.Name + "-" + string(service.UID)
}

// ArchivePath is the whole address of that folder.
func ArchivePath(spec Spec) string {
	return archiveScheme + spec.Bucket + "/" + ArchiveName(spec.Service)
}

const archiveScheme = "s3://"

// Binding is how the runner knows a binding.
func Binding(b v1alpha1.DeployedBinding) protocol.Binding {
	return protocol.Binding{
		UID: b.UID, Role: protocol.Role(b.Role), ReadOnly: b.Endpoint == v1alpha1.EndpointReadOnly,
		Namespace: b.Secret.Namespace, Secret: b.Secret.Name,
	}
}

func addWork(instruction *protocol.Instruction, spec Spec) {
	instruction.BackupPlugin = spec.BackupMethod == v1alpha1.BackupMethodPlugin
	instruction.BackupRequests = spec.BackupRequests
	for _, b := range slices.Concat(spec.Bindings, spec.ForgottenBindings) {
		instruction.Bindings = append(instruction.Bindings, Binding(b))
	}
	for _, c := range spec.Credentials {
		if instruction.CredentialVersions == nil {
			instruction.CredentialVersions = map[protocol.Role]int64{}
		}
		instruction.CredentialVersions[protocol.Role(c.Role)] = c.Version
	}
	if source := spec.Restore; source != nil {
		bucket, archive, _ := strings.Cut(strings.TrimPrefix(source.ArchivePath, archiveScheme), "/")
		instruction.Restore = &protocol.Restore{
			Source:     protocol.Backup{Endpoint: source.Endpoint, Bucket: bucket, ArchiveName: archive},
			BackupID:   source.BackupID,
			TargetTime: ptr.Deref(source.TargetTime, metav1.Time{}).UTC(),
		}
	}
}
