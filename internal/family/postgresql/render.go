package postgresql

import (
	"cmp"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/servicehub/servicehub/internal/family"
	"github.com/servicehub/servicehub/internal/protocol"
)

// engineParameters is what the adapter takes from a service's parameters. The hub has
// checked them against the class's schema.
type engineParameters struct {
	Database     string `json:"database"`
	Owner        string `json:"owner"`
	ReadonlyRole *bool  `json:"readonlyRole"`
	PostgreSQL   struct {
		Parameters map[string]setting `json:"parameters"`
	} `json:"postgresql"`
}

// setting is a PostgreSQL setting. People write numbers and booleans bare, and
// the operator takes only strings.
type setting string

func (s *setting) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"':
		return json.Unmarshal(data, (*string)(s))
	case '{', '[', 'n':
		return fmt.Errorf("the setting %s is not a string, a number or a boolean", data)
	}
	*s = setting(data)
	return nil
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: groupVersion.String(), Kind: kind}
}

func objectMeta(instance protocol.Instance, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: instance.Namespace, Labels: family.Labels(instance)}
}

func renderCluster(instruction protocol.Instruction) (*cluster, error) {
	var p engineParameters
	if len(instruction.Parameters) > 0 {
		if err := json.Unmarshal(instruction.Parameters, &p); err != nil {
			return nil, fmt.Errorf("read the parameters: %w", err)
		}
	}
	instance, size := instruction.Instance, instruction.Size
	c := &cluster{TypeMeta: typeMeta("Cluster"), ObjectMeta: objectMeta(instance, instance.EngineName())}
	spec := &c.Spec
	spec.Instances, spec.ImageName = size.Instances, instruction.Image
	spec.Storage.Size, spec.Storage.StorageClass = size.Storage.String(), size.StorageClass
	compute := corev1.ResourceList{corev1.ResourceCPU: size.CPU, corev1.ResourceMemory: size.Memory}
	spec.Resources = corev1.ResourceRequirements{Requests: compute, Limits: compute}
	// The hub reserved a worker for each instance.
	spec.Affinity.PodAntiAffinityType = "required"
	// The label keeps the engine's pods out of the capacity inventory.
	spec.InheritedMetadata.Labels = family.Labels(instance)

	app := application{Database: cmp.Or(p.Database, defaultName), Owner: cmp.Or(p.Owner, defaultName), Secret: roleSecret(instance, roleOwner)}
	// The owner is a managed role too, because only for those does the operator report that it has set the password.
	spec.Managed.Roles = []role{{Name: app.Owner, Ensure: "present", Login: true, PasswordSecret: app.Secret}}
	if p.ReadonlyRole == nil || *p.ReadonlyRole {
		spec.Managed.Roles = append(spec.Managed.Roles, role{
			Name: readonlyRole(app.Owner), Ensure: "present", Login: true, InRoles: []string{"pg_read_all_data"},
			PasswordSecret: roleSecret(instance, roleReadonly),
		})
	} else if instruction.Restore != nil {
		// The backup may hold the role, with the source's password.
		spec.Managed.Roles = append(spec.Managed.Roles, role{Name: readonlyRole(app.Owner), Ensure: "present"})
	}
	for name, value := range p.PostgreSQL.Parameters {
		if spec.PostgreSQL.Parameters == nil {
			spec.PostgreSQL.Parameters = map[string]string{}
		}
		spec.PostgreSQL.Parameters[name] = string(value)
	}
	if instruction.Restore != nil {
		renderRecovery(spec, instruction, app)
	} else {
		spec.Bootstrap.InitDB = app
	}
	renderArchiving(spec, instruction)
	return c, nil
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
