package postgresql

import (
	"fmt"
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/family/parameters"
	"github.com/servicehub/servicehub/internal/protocol"
)

const (
	// sizedAnnotation marks a Cluster that has memorySettings, a burstable CPU and commit timestamps. One that was
	// made without them never gets them, because that would restart it.
	sizedAnnotation = "services.kube-dc.com/sized-settings"
	// smartShutdownSeconds is how long open sessions may hold up a restart. New ones are refused meanwhile.
	smartShutdownSeconds = 5
)

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: groupVersion.String(), Kind: kind}
}

func objectMeta(instance protocol.Instance, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: instance.Namespace, Labels: family.Labels(instance)}
}

// renderCluster returns the Cluster that a revision asks for. existing is nil if there is none yet.
func renderCluster(instruction protocol.Instruction, existing *cluster) (*cluster, error) {
	values, err := parameters.Parse(&runtime.RawExtension{Raw: instruction.Parameters})
	if err != nil {
		return nil, fmt.Errorf("read the parameters: %w", err)
	}
	instance, size := instruction.Instance, instruction.Size
	c := &cluster{TypeMeta: typeMeta("Cluster"), ObjectMeta: objectMeta(instance, instance.EngineName())}
	if instruction.Replacements > 0 {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, replacementsAnnotation, strconv.Itoa(int(instruction.Replacements)))
	}
	if instruction.Hibernated {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, hibernationAnnotation, "on")
	}
	if err := markExtensions(c, instruction.Parameters); err != nil {
		return nil, err
	}
	spec := &c.Spec
	spec.Instances, spec.ImageName = size.Instances, instruction.Image
	spec.Storage.Size, spec.Storage.StorageClass = size.Storage.String(), size.StorageClass
	compute := corev1.ResourceList{corev1.ResourceCPU: size.CPU, corev1.ResourceMemory: size.Memory}
	spec.Resources = corev1.ResourceRequirements{Requests: compute, Limits: compute}
	// The hub reserved a worker for each instance.
	spec.Affinity.PodAntiAffinityType = "required"
	// The label keeps the engine's pods out of the capacity inventory.
	spec.InheritedMetadata.Labels = family.Labels(instance)

	app := application{Database: values.Text("database", defaultName), Owner: values.Text("owner", defaultName), Secret: roleSecret(instance, roleOwner)}
	// The owner is a managed role too, because only for those does the operator report that it has set the password.
	spec.Managed.Roles = []role{{Name: app.Owner, Ensure: "present", Login: true, PasswordSecret: app.Secret}}
	if !values.IsFalse("readonlyRole") {
		spec.Managed.Roles = append(spec.Managed.Roles, role{
			Name: readonlyRole(app.Owner), Ensure: "present", Login: true, InRoles: []string{"pg_read_all_data"},
			PasswordSecret: roleSecret(instance, roleReadonly),
		})
	} else if instruction.Restore != nil {
		// The backup may hold the role, with the source's password.
		spec.Managed.Roles = append(spec.Managed.Roles, role{Name: readonlyRole(app.Owner), Ensure: "present"})
	}
	spec.PostgreSQL.Parameters = walSettings(size.Storage)
	if existing == nil || metav1.HasAnnotation(existing.ObjectMeta, sizedAnnotation) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, sizedAnnotation, "true")
		maps.Copy(spec.PostgreSQL.Parameters, memorySettings(size.Memory))
		spec.PostgreSQL.Parameters["track_commit_timestamp"] = "on"
		spec.Resources.Limits = burstable(compute)
	}
	maps.Copy(spec.PostgreSQL.Parameters, forOperator(values.Scalars(settingsPath)))
	if instruction.Restore != nil {
		renderRecovery(spec, instruction, app)
	} else {
		spec.Bootstrap.InitDB = app
	}
	renderArchiving(spec, instruction)
	renderAvailability(spec, instruction)
	spec.Monitoring = renderMonitoring()
	if existing != nil {
		// With a UID, an apply fails instead of creating what has just been deleted.
		c.UID = existing.UID
		// A volume that was grown by hand cannot shrink, and the operator would refuse every revision that asked for it.
		if grown, err := resource.ParseQuantity(existing.Spec.Storage.Size); err == nil && grown.Cmp(size.Storage) > 0 {
			spec.Storage.Size = existing.Spec.Storage.Size
		}
	}
	return c, nil
}

// burstable lets a small instance use a whole core while its worker has one idle. A switchover waits for about
// seven runs of Barman, each of a CPU-second, so a lower limit would multiply the pause in writes.
func burstable(requests corev1.ResourceList) corev1.ResourceList {
	limits := requests.DeepCopy()
	if core := resource.MustParse("1"); limits.Cpu().Cmp(core) < 0 {
		limits[corev1.ResourceCPU] = core
	}
	return limits
}

// renderAvailability sets nothing that is part of a pod's spec, so a running Cluster takes it on without a restart.
func renderAvailability(spec *clusterSpec, instruction protocol.Instruction) {
	spec.PrimaryUpdateMethod, spec.SmartShutdownTimeout = "switchover", smartShutdownSeconds
	// The budget keeps a drain from evicting the primary until a standby has taken over.
	spec.EnablePDB = new(spec.Instances > 1 || !instruction.VolumesMove)
	if asked := instruction.Replication; asked.SynchronousStandbys > 0 {
		// With a quorum, the operator promotes no standby that may lack a confirmed commit.
		spec.PostgreSQL.Synchronous = &synchronous{Method: "any", Number: asked.SynchronousStandbys, DataDurability: "preferred", FailoverQuorum: true}
		if asked.Required {
			spec.PostgreSQL.Synchronous.DataDurability = "required"
		}
	}
}

func roleSecret(instance protocol.Instance, role protocol.Role) corev1.LocalObjectReference {
	return corev1.LocalObjectReference{Name: descriptor.RoleSecret(instance, role)}
}

func readonlyRole(owner string) string {
	if owner == "readonly" {
		return "readonly_role"
	}
	return "readonly"
}
