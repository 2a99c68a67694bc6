package registry

import (
	"github.com/servicehub/servicehub/pkg/apis/services/v1alpha1"
)

type offering = v1alpha1.ServiceOffering

func offeringView() view[*plan, *offering] {
	return view[*plan, *offering]{
		resource:   "serviceofferings",
		shortNames: []string{"soff"},
		project:    projectOffering,
		scopeField: publishedField,
		fields: map[string]string{
			nameField:      nameField,
			namespaceField: namespaceField,
			"spec.class":   "spec.classRef.name",
			"spec.family":  "status.family",
		},
		columns: []column[*offering]{
			textColumn("Class", "The class to name in a service.", func(o *offering) string { return o.Spec.Class }),
			textColumn("Engine", "The engine's major version.", func(o *offering) string { return o.Spec.EngineVersion }),
			textColumn("Size", "The default size.", func(o *offering) string {
				capacity := o.Spec.Capacity
				return sizeCell(v1alpha1.ServiceSize{
					Instances: o.Spec.Topology.DefaultInstances, CPU: capacity.CPU, Memory: capacity.Memory, Storage: capacity.Storage,
				})
			}),
			textColumn("PerProject", "The most services that a Project may hold.", func(o *offering) string {
				return limitCell(o.Spec.MaxInstancesPerProject)
			}),
			listColumn("DeletionPolicies", "The deletion policies on offer.", func(o *offering) []v1alpha1.DeletionPolicy { return o.Spec.DeletionPolicies }).wide(),
			listColumn("Operations", "The operations on offer.", func(o *offering) []v1alpha1.OperationType { return o.Spec.Operations.Allowed }).wide(),
		},
	}
}

func projectOffering(p *plan) *offering {
	spec, backup := p.Spec, p.Spec.Backup
	return &offering{Spec: v1alpha1.ServiceOfferingSpec{
		Class:               spec.ClassRef.Name,
		Family:              p.Status.Family,
		Description:         spec.Description,
		ConnectivityClasses: spec.AllowedConnectivityClasses,
		EngineVersion:       spec.EngineVersion,
		Images:              spec.AllowedImages,
		ParameterSchema:     p.Status.ParameterSchema,
		Topology:            spec.Topology,
		Capacity:            spec.Capacity,
		Backup: v1alpha1.OfferingBackup{
			Schedule:                   backup.Schedule,
			MinScheduleIntervalMinutes: backup.MinScheduleIntervalMinutes,
			RetentionDays:              backup.RetentionDays,
			MinRetentionDays:           backup.MinRetentionDays,
			MaxRetentionDays:           backup.MaxRetentionDays,
			PITR:                       backup.PITR,
		},
		DeletionPolicies:       spec.AllowedDeletionPolicies,
		MaxInstancesPerProject: spec.MaxInstancesPerProject,
		Operations:             spec.Operations.Offered(),
		Maintenance:            spec.Maintenance,
		SupportTier:            spec.Support.Tier,
		ResponsibilityText:     spec.Support.ResponsibilityText,
	}}
}
