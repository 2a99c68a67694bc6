apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServicePlan
metadata:
  name: postgresql-tenant-ha
  annotations:
    services.kube-dc.com/console: enabled
    services.kube-dc.com/postgresql-monitoring: none
spec:
  classRef:
    name: postgresql
  revision: "2"
  description: A PostgreSQL primary with a synchronous standby on another worker.
  engineVersion: "17"
  allowedImages:
  - ghcr.io/cloudnative-pg/postgresql:17.12-system-trixie
  - ghcr.io/cloudnative-pg/postgresql:18.7-system-trixie
  minIsolation: TenantCluster
  allowedPlacementModes: [TenantCluster]
  allowedConnectivityClasses: [tenant-native]
  requiredCapabilities: [projectObjectStore]
  allowedDeletionPolicies: [Retain, SnapshotAndDelete, Delete]
  maxInstancesPerProject: 0
  topology: {minInstances: 2, maxInstances: 3, defaultInstances: 2, ha: true}
  capacity:
    cpu: "2"
    memory: 4Gi
    storage: 20Gi
    maxStorage: 200Gi
    storageClass: standard
    computeBounds: {minCPU: 250m, maxCPU: "8", minMemory: 512Mi, maxMemory: 32Gi}
  backup:
    enabled: true
    objectStoreSource: ProjectBucketClaim
    objectStoreEndpoint: https://s3.example.com
    schedule: 0 2 * * *
    retentionDays: 30
    pitr: true
  operations:
    allowed: [Backup, VerifyBackup, RestoreToNew, RestoreInPlace, ExpandStorage, Scale, Resize, RotateCredentials,
      Switchover, Failover, Restart, Hibernate, Resume, MinorUpgrade, MajorUpgrade]
    autoApprove: [Backup, VerifyBackup, RestoreToNew, RestoreInPlace, ExpandStorage, Scale, Resize, RotateCredentials,
      Switchover, Failover, Restart, Hibernate, Resume]
  maintenance: {day: Sunday, startHour: 3, durationMinutes: 120}
  support:
    responsibilityText: >-
      The database runs in your cluster. Its node capacity, health and network
      are yours to look after, and the platform collects no metrics from it
      and sends you no alerts.
