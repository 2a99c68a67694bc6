apiVersion: services.kube-dc.com/v1alpha1
kind: ManagedServicePlan
metadata:
  name: postgresql-tenant-dev
  annotations:
    services.kube-dc.com/console: enabled
    services.kube-dc.com/postgresql-monitoring: none
spec:
  classRef:
    name: postgresql
  revision: "2"
  description: One PostgreSQL instance, for development.
  engineVersion: "17"
  allowedImages:
  - ghcr.io/cloudnative-pg/postgresql:17.12-system-trixie
  - ghcr.io/cloudnative-pg/postgresql:18.7-system-trixie
  minIsolation: TenantCluster
  allowedPlacementModes: [TenantCluster]
  allowedConnectivityClasses: [tenant-native]
  requiredCapabilities: [projectObjectStore]
  allowedDeletionPolicies: [Retain, SnapshotAndDelete, Delete]
  maxInstancesPerProject: 3
  topology: {minInstances: 1, maxInstances: 1, defaultInstances: 1}
  capacity:
    cpu: "1"
    memory: 2Gi
    storage: 10Gi
    maxStorage: 100Gi
    storageClass: standard
    computeBounds: {minCPU: 250m, maxCPU: "4", minMemory: 512Mi, maxMemory: 16Gi}
  backup:
    enabled: true
    objectStoreSource: ProjectBucketClaim
    objectStoreEndpoint: https://s3.example.com
    schedule: 0 2 * * *
    retentionDays: 7
    pitr: true
  operations:
    allowed: [Backup, VerifyBackup, RestoreToNew, RestoreInPlace, ExpandStorage, Resize, RotateCredentials,
      Restart, Hibernate, Resume, MinorUpgrade, MajorUpgrade]
    autoApprove: [Backup, VerifyBackup, RestoreToNew, RestoreInPlace, ExpandStorage, Resize, RotateCredentials,
      Restart, Hibernate, Resume]
  maintenance: {day: Sunday, startHour: 3, durationMinutes: 120}
  support:
    responsibilityText: >-
      The database runs in your cluster. Its node capacity, health and network
      are yours to look after, and the platform collects no metrics from it
      and sends you no alerts.
