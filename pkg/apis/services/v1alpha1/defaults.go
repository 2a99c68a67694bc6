package v1alpha1

import "cmp"

// DefaultBucketClaimName is the ObjectBucketClaim that Kube-DC makes for a Project's backups.
const DefaultBucketClaimName = "db-backups"

// SetDefaults_ManagedService leaves sizes alone: they come from the plan, and show in status.
func SetDefaults_ManagedService(s *ManagedService) {
	setDefault(&s.Spec.Placement.Mode, PlacementTenantCluster)
	setDefault(&s.Spec.Connectivity.ClassRef.Name, ConnectivityTenantNative)
	setDefault(&s.Spec.DeletionPolicy, DeletionRetain)
}

// SetDefaults_ServiceBinding leaves the Secret's name alone: a generated binding has no name yet.
func SetDefaults_ServiceBinding(b *ServiceBinding) {
	setDefault(&b.Spec.Consumer.Kind, ConsumerServiceAccount)
	setDefault(&b.Spec.Delivery.Mode, DeliveryDataPlaneLocalSecret)
	setDefault(&b.Spec.Delivery.EndpointName, EndpointReadWrite)
}

// SetDefaults_ServiceOperation starts at once, and gives a restore's target the defaults of a service.
func SetDefaults_ServiceOperation(o *ServiceOperation) {
	setDefault(&o.Spec.Execution.Window, WindowImmediate)
	if restore := o.Spec.Restore; restore != nil {
		setDefault(&restore.Target.Placement.Mode, PlacementTenantCluster)
		setDefault(&restore.Target.Connectivity.ClassRef.Name, ConnectivityTenantNative)
	}
}

// SetDefaults_ServiceDataPlane fills in what is the same for every tenant plane.
func SetDefaults_ServiceDataPlane(p *ServiceDataPlane) {
	setDefault(&p.Spec.Isolation, IsolationTenantCluster)
	setDefault(&p.Spec.Connectivity, ConnectivityTenantNative)
	if len(p.Spec.AllowedProjects) == 0 && p.Spec.Source.Namespace != "" {
		p.Spec.AllowedProjects = []string{p.Spec.Source.Namespace}
	}
}

// SetDefaults_ProviderProfile describes a provider of Kamaji-hosted clusters.
func SetDefaults_ProviderProfile(p *ProviderProfile) {
	setDefault(&p.Spec.Provider, p.Name)
	setDefault(&p.Spec.SupportState, SupportCurrent)
	setDefault(&p.Spec.KubernetesAccess.Type, AccessKamajiAdminSvc)
	setDefault(&p.Spec.ControlPlane, ControlPlaneHosted)
}

// SetDefaults_ServiceFamilyBundle takes the family from the name.
func SetDefaults_ServiceFamilyBundle(b *ServiceFamilyBundle) {
	setDefault(&b.Spec.Family, b.Name)
	setDefault(&b.Spec.MinAdapterVersion, 1)
}

// SetDefaults_ManagedServicePlan offers one instance, a nightly backup and no destructive deletion.
func SetDefaults_ManagedServicePlan(p *ManagedServicePlan) {
	if len(p.Spec.AllowedDeletionPolicies) == 0 {
		p.Spec.AllowedDeletionPolicies = []DeletionPolicy{DeletionRetain}
	}

	topology := &p.Spec.Topology
	setDefault(&topology.DefaultInstances, cmp.Or(topology.MinInstances, 1))
	setDefault(&topology.MinInstances, topology.DefaultInstances)
	setDefault(&topology.MaxInstances, topology.DefaultInstances)

	backup := &p.Spec.Backup
	setDefault(&backup.ObjectBucketClaimName, DefaultBucketClaimName)
	setDefault(&backup.Schedule, "0 2 * * *")
	setDefault(&backup.RetentionDays, 7)
	setDefault(&backup.MinRetentionDays, 1)
	setDefault(&backup.MaxRetentionDays, 365)
	setDefault(&backup.MinScheduleIntervalMinutes, 60)
}

func setDefault[T comparable](field *T, value T) {
	*field = cmp.Or(*field, value)
}
