package registry

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type dataPlane = v1alpha1.DataPlane

func dataPlaneView() view[*plane, *dataPlane] {
	return view[*plane, *dataPlane]{
		resource:   "dataplanes",
		shortNames: []string{"dp"},
		project:    projectDataPlane,
		labels:     []string{v1alpha1.LabelSourceName},
		scopeField: planeProjectField,
		owner: func(p *plane) v1alpha1.Incarnation {
			return v1alpha1.Incarnation{Name: p.Spec.Source.Namespace, UID: p.Spec.Source.ProjectUID}
		},
		fields: map[string]string{
			nameField:           nameField,
			namespaceField:      "spec.source.namespace",
			"spec.cluster.name": "spec.source.name",
			"status.phase":      "status.registration.phase",
		},
		columns: []column[*dataPlane]{
			textColumn("Cluster", "The registered KdcCluster.", func(p *dataPlane) string { return p.Spec.Cluster.Name }),
			textColumn("Phase", "The registration phase.", func(p *dataPlane) v1alpha1.RegistrationPhase { return p.Status.Phase }),
			boolColumn("Accepting", "Whether new services can be placed here.", func(p *dataPlane) bool { return p.Status.AcceptingServices }),
			textColumn("Reason", "The reason for the phase.", func(p *dataPlane) string { return p.Status.Reason }),
			listColumn("Families", "The families that the cluster serves.", func(p *dataPlane) []string { return p.Spec.Families }),
			textColumn("Free", "The capacity that is not reserved.", func(p *dataPlane) string { return freeCell(p.Status.Capacity) }).wide(),
			textColumn("Deadline", "The end of the revocation grace.", func(p *dataPlane) string { return deadlineCell(p.Status.Revocation) }).wide(),
		},
	}
}

func projectDataPlane(p *plane) *dataPlane {
	registration := p.Status.Registration
	conditions := make([]v1alpha1.DataPlaneCondition, len(p.Status.Conditions))
	for i, c := range p.Status.Conditions {
		conditions[i] = v1alpha1.DataPlaneCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
	}
	return &dataPlane{
		Spec: v1alpha1.DataPlaneSpec{
			Cluster:  v1alpha1.Incarnation{Name: p.Spec.Source.Name, UID: p.Spec.Source.UID},
			Families: p.Spec.Families,
		},
		Status: v1alpha1.DataPlaneStatus{
			Phase:             registration.Phase,
			Reason:            registration.Reason,
			Generation:        registration.Generation,
			AcceptingServices: p.AcceptsServices(),
			Revocation:        registration.Revocation,
			RemoteRelease:     registration.RemoteRelease,
			Capacity:          p.Status.Capacity,
			Conditions:        conditions,
			Blockers:          p.Status.Blockers,
		},
	}
}
