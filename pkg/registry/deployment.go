package registry

import (
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type deployment = v1alpha1.ServiceDeployment

func deploymentKind() kind[*deployment, v1alpha1.ServiceDeploymentSpec, v1alpha1.ServiceDeploymentStatus] {
	return kind[*deployment, v1alpha1.ServiceDeploymentSpec, v1alpha1.ServiceDeploymentStatus]{
		resource:       "servicedeployments",
		namespaced:     true,
		inHubNamespace: true,
		parts: func(d *deployment) (*v1alpha1.ServiceDeploymentSpec, *v1alpha1.ServiceDeploymentStatus) {
			return &d.Spec, &d.Status
		},
		createsStatus:  true,
		hubWritten:     true,
		validate:       validation.Deployment,
		validateUpdate: validation.DeploymentUpdate,
		labels: func(d *deployment) map[string]string {
			return placementLabels(d.Spec.Project, d.Spec.Service, d.Spec.DataPlane)
		},
		columns: []column[*deployment]{
			textColumn("Project", "The service's Project.", func(d *deployment) string { return d.Spec.Project.Name }),
			textColumn("Service", "The service's name.", func(d *deployment) string { return d.Spec.Service.Name }),
			numberColumn("Revision", "The revision of the instance.", func(d *deployment) int64 { return d.Spec.Revision }),
			numberColumn("Sequence", "The number of the current instruction.", func(d *deployment) int64 { return d.Spec.Sequence }),
			numberColumn("Applied", "The newest instruction that the runner has applied.", func(d *deployment) int64 { return d.Status.AppliedSequence }),
			textColumn("Deletion", "The policy under which the placement is ending.", func(d *deployment) v1alpha1.DeletionPolicy {
				return ptr.Deref(d.Spec.Deletion, v1alpha1.DeploymentDeletion{}).Policy
			}),
			textColumn("DataPlane", "The plane that it was placed on.", func(d *deployment) string { return d.Spec.DataPlane }).wide(),
		},
	}
}
