package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/utils/ptr"

	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
	"github.com/servicehub/servicehub/pkg/apis/services/validation"
)

type serviceDisposition = v1alpha1.ServiceDisposition

const dispositionProjectField = "spec.project.uid"

func serviceDispositionKind() kind[*serviceDisposition, v1alpha1.ServiceDispositionSpec, v1alpha1.ServiceDispositionStatus] {
	return kind[*serviceDisposition, v1alpha1.ServiceDispositionSpec, v1alpha1.ServiceDispositionStatus]{
		resource:       "servicedispositions",
		shortNames:     []string{"sdisp"},
		namespaced:     true,
		inHubNamespace: true,
		parts: func(d *serviceDisposition) (*v1alpha1.ServiceDispositionSpec, *v1alpha1.ServiceDispositionStatus) {
			return &d.Spec, &d.Status
		},
		validate:       validation.Disposition,
		validateUpdate: validation.DispositionUpdate,
		hubWritten:     true,
		createsStatus:  true, // A disposition has an outcome from its first write.
		prepareUpdate:  stampResolution,
		labels: func(d *serviceDisposition) map[string]string {
			return placementLabels(d.Spec.Project, d.Spec.Service, d.Spec.DataPlane)
		},
		indexed: dispositionProjectField,
		fields: map[string]func(*serviceDisposition) string{
			dispositionProjectField: func(d *serviceDisposition) string { return string(d.Spec.Project.UID) },
			"spec.project.name":     func(d *serviceDisposition) string { return d.Spec.Project.Name },
			"spec.service.name":     func(d *serviceDisposition) string { return d.Spec.Service.Name },
			"spec.cluster.name":     func(d *serviceDisposition) string { return d.Spec.Cluster.Name },
			"status.outcome":        func(d *serviceDisposition) string { return string(d.Status.Outcome) },
		},
		columns: []column[*serviceDisposition]{
			textColumn("Project", "The service's Project.", func(d *serviceDisposition) string { return d.Spec.Project.Name }),
			textColumn("Service", "The service's name.", func(d *serviceDisposition) string { return d.Spec.Service.Name }),
			textColumn("Cluster", "The cluster that it was placed on.", func(d *serviceDisposition) string { return d.Spec.Cluster.Name }),
			textColumn("Outcome", "What became of it.", func(d *serviceDisposition) v1alpha1.Outcome { return d.Status.Outcome }),
			boolColumn("Held", "Whether its name, plan slot and capacity are held.", func(d *serviceDisposition) bool { return d.Status.Held() }),
			textColumn("Cause", "What led to the outcome.", func(d *serviceDisposition) string { return d.Status.Cause }),
			textColumn("Reserved", "The capacity that it is charged while held.", func(d *serviceDisposition) string { return sizeCell(d.Spec.Reserved) }),
			textColumn("Resolution", "An operator's ruling.", func(d *serviceDisposition) v1alpha1.ResolutionKind {
				return ptr.Deref(d.Status.Resolution, v1alpha1.Resolution{}).Kind
			}),
			textColumn("Plan", "The plan whose slot it holds.", func(d *serviceDisposition) string { return d.Spec.Plan }).wide(),
			textColumn("DataPlane", "The plane that it was placed on.", func(d *serviceDisposition) string { return d.Spec.DataPlane }).wide(),
		},
	}
}

// stampResolution records the authenticated sender of a new resolution, replacing any that the request claims.
func stampResolution(ctx context.Context, d, old *serviceDisposition) {
	resolution := d.Status.Resolution
	if resolution == nil || old.Status.Resolution != nil {
		return
	}
	// A resolved instance can no longer be adopted.
	d.Status.LastDeployment = nil
	resolution.AuthenticatedUser = ""
	if user, ok := request.UserFrom(ctx); ok {
		resolution.AuthenticatedUser = user.GetName()
	}
	if resolution.At.IsZero() {
		resolution.At = metav1.Now()
	}
}

func placementLabels(project, service v1alpha1.Incarnation, plane string) map[string]string {
	return map[string]string{
		v1alpha1.LabelProject:   project.Name,
		v1alpha1.LabelService:   service.Name,
		v1alpha1.LabelPlacement: string(service.UID),
		v1alpha1.LabelDataPlane: plane,
	}
}
